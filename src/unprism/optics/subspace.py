"""HE, which takes coefficient images z straight to the snapshot of the cube x = Ez."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.optics.operator import Operator

# A convolution with one output channel is slow, so this many neighbouring pixels are channels.
PIXELS_A_BLOCK = 16
# The filters span the whole dispersion. With more pixels than this to a tap, most would be zeros.
WIDEST_SPACING = 4


class SubspaceOperator:
    """Where all bands share a mask and light stays in its line, the cube is never formed.

    Each masked coefficient image is then spread along the dispersion by a filter of its own,
    which takes a third of the time. z is (rank, row, col), with the rank innermost in memory.
    """

    def __init__(self, operator: Operator, synthesis: Tensor) -> None:
        self.operator, self.axis = operator, operator.axis
        taps = operator.taps
        offsets = [tap.offset for band in taps for tap in band]
        self.reach, self.spacing = max(offsets), math.gcd(*offsets) or 1
        shares = torch.zeros(len(taps), self.reach + 1, dtype=synthesis.dtype)
        for band, of_band in enumerate(taps):
            for offset, share in of_band:
                shares[band, offset] += share
        filters = synthesis.T @ shares.to(synthesis.device)
        self.gathering = _channels_last(filters[:, None, None, :: self.spacing])
        self.spreading = _channels_last(_between_blocks(filters))
        self.mask = self._as_lines(operator.mask).contiguous()

    @staticmethod
    def suits(operator: Operator) -> bool:
        offsets = [tap.offset for band in operator.taps for tap in band]
        is_dense = 0 < max(offsets) <= WIDEST_SPACING * len(offsets)
        return is_dense and len(operator.mask) == 1 and not operator.couples_lines

    def forward(self, z: Tensor) -> Tensor:
        light = self._as_lines(z) * self.mask
        lines, width, _ = light.shape
        if spare := -width % PIXELS_A_BLOCK:
            light = F.pad(light, (0, 0, 0, spare))
        blocks = light.reshape(1, lines, (width + spare) // PIXELS_A_BLOCK, -1).permute(0, 3, 1, 2)
        spread = F.conv2d(blocks, self.spreading, padding=(0, self.spreading.shape[-1] - 1))
        canvas = spread[0].permute(1, 2, 0).flatten(1)[:, : width + self.reach]
        before, after = self.operator.canvas_margins
        return F.pad(canvas, (-before, -after)).movedim(-1, self.axis).contiguous()

    def adjoint(self, y: Tensor) -> Tensor:
        canvas = F.pad(y.movedim(self.axis, -1), self.operator.canvas_margins)
        gathered = F.conv2d(
            _channels_last(canvas[None, None]), self.gathering, dilation=(1, self.spacing)
        )
        lines = gathered[0].permute(1, 2, 0) * self.mask
        return (lines if self.axis == -1 else lines.transpose(0, 1).contiguous()).permute(2, 0, 1)

    def _as_lines(self, pictures: Tensor) -> Tensor:
        """(channel, row, col) as (line, pixel, channel)."""
        return pictures.movedim(self.axis, -1).permute(1, 2, 0)


def _between_blocks(filters: Tensor) -> Tensor:
    """The (rank, offset) filters as a kernel from (pixel, rank) channels to pixel channels."""
    size, reach = PIXELS_A_BLOCK, filters.shape[1] - 1
    pixel = torch.arange(size, device=filters.device)
    blocks_back = torch.arange(-(-reach // size), -1, -1, device=filters.device)
    offsets = pixel[:, None, None] - pixel[:, None] + size * blocks_back
    padded = F.pad(filters, (size, 2 * size))
    return padded[:, offsets + size].permute(1, 2, 0, 3).flatten(1, 2)[:, :, None]


def _channels_last(values: Tensor) -> Tensor:
    """Also with a single channel, whose layout `contiguous` would leave open."""
    count, channels, rows, cols = values.shape
    flat = values.permute(0, 2, 3, 1).flatten()
    return flat.view(count, rows, cols, channels).permute(0, 3, 1, 2)
