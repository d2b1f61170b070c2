"""For video: a tile that is followed from frame to frame changes little."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.errors import require
from unprism.filters import blur
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser
from unprism.priors.shrinkage import Wiener, leading_axes

# Motion is found for cells of CELL pixels, from a window of WINDOW cells around each.
CELL, WINDOW = 4, 7
# What a pixel of movement adds to the mean mismatch, so that flat regions stay still.
MOVE_COST = 3e-4
# The weight of the unmoved tiling, which is there to fill what no moving tile covers.
STILL_WEIGHT = 0.01


@dataclass(frozen=True)
class Motion:
    """The shrinkage of `tiles`, on stacks of tiles that follow the motion.

    Each round, `references` frames are matched to all others within `reach` pixels. Each call
    averages `grids` tilings, each laid on one of those frames at a random offset.
    """

    size: int = 8
    grids: int = 2
    reach: int = 12
    references: int = 2
    components: int = 4
    tilt: float = 0.3

    def __post_init__(self) -> None:
        require(2 <= self.size <= 32 and 0 <= self.reach <= 64, "size is 2 to 32, reach 0 to 64")
        counts = self.grids, self.references, self.components
        require(min(counts) >= 1, "grids, references and components must be at least 1")

    def denoiser(
        self, estimate: Tensor, strength: float, basis: Basis, random: torch.Generator
    ) -> Denoiser:
        frames = blur(basis.to_cube(estimate), 0.7)
        references = torch.randperm(len(frames), generator=random)[: self.references].tolist()
        flows = [self._match(frames, reference) for reference in references]
        wiener, turn = Wiener(self.size, self.tilt, strength, frames), 0
        components = min(self.components, len(frames))

        def denoise(noisy: Tensor, guide: Tensor) -> Tensor:
            nonlocal turn
            values, guide_values = (basis.to_cube(z).flatten() for z in (noisy, guide))
            total, weight = values.new_zeros(2, len(values))
            moving = [(flows[(turn + k) % len(flows)], 1.0) for k in range(self.grids)]
            turn += self.grids
            for flow, share in [(0 * flows[0], STILL_WEIGHT), *moving]:
                order = self._stacks(flow, frames.shape, random)
                stacks, guides = values.take(order), guide_values.take(order)
                guides -= guides.mean(2, keepdim=True)
                axes = leading_axes(guides @ guides.mT, components)
                means = stacks.mean(2, keepdim=True)
                kept, _ = wiener(axes @ stacks, axes @ guides, means, means)
                clean = torch.baddbmm(means, axes.mT, kept)
                total.scatter_add_(0, order.flatten(), clean.flatten() * share)
                weight.scatter_add_(0, order.flatten(), torch.full_like(clean, share).flatten())
            return basis.to_coefficients((total / weight).view(frames.shape))

        return denoise

    def _match(self, frames: Tensor, reference: int) -> Tensor:
        """(down and right, frame, cell row, cell col): where the reference's cells are found."""
        rows, span = frames.shape[1], 2 * self.reach + 1
        padded = F.pad(frames, (self.reach,) * 4, mode="replicate")
        sample = frames[reference, ::2, ::2, None]
        moves = torch.arange(span, device=frames.device) - self.reach
        costs, rights = [], []
        for down in range(span):
            shifted = padded[:, down : down + rows : 2].unfold(2, span, 1)[:, :, ::2]
            mismatch = (shifted - sample).abs_().permute(0, 3, 1, 2)
            mismatch = F.avg_pool2d(mismatch, CELL // 2, ceil_mode=True)
            for window in ((WINDOW, 1), (1, WINDOW)):
                margin = window[0] // 2, window[1] // 2
                mismatch = F.avg_pool2d(mismatch, window, 1, margin, count_include_pad=False)
            distance = moves.abs() + abs(down - self.reach)
            cost, right = (mismatch + MOVE_COST * distance[:, None, None]).min(1)
            costs.append(cost)
            rights.append(right)
        best = torch.stack(costs).argmin(0, keepdim=True)
        return torch.cat([best, torch.stack(rights).gather(0, best)]) - self.reach

    def _stacks(self, flow: Tensor, shape: torch.Size, random: torch.Generator) -> Tensor:
        """(stack, frame, pixel) indices into the flattened frames."""
        (count, rows, cols), size, device = shape, self.size, flow.device
        down, right = torch.randint(size, (2,), generator=random).tolist()
        tops = torch.arange(-down, rows, size, device=device)[:, None]
        lefts = torch.arange(-right, cols, size, device=device)
        cells = (
            (at + size // 2).clamp(0, n - 1) // CELL for at, n in ((tops, rows), (lefts, cols))
        )
        moves, inside = flow.permute(2, 3, 0, 1)[*cells], torch.arange(size, device=device)
        row = ((tops[..., None] + moves[:, :, 0])[..., None] + inside).clamp(0, rows - 1)
        col = ((lefts[..., None] + moves[:, :, 1])[..., None] + inside).clamp(0, cols - 1)
        row += rows * torch.arange(count, device=device)[:, None]
        return (row[..., None] * cols + col[..., None, :]).view(-1, count, size * size)
