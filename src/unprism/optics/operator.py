"""The sensing operator H of a coded aperture, matrix-free."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Tap(NamedTuple):
    """The share of one band that lands a whole number of pixels along the detector."""

    band: int
    offset: int
    share: float


@dataclass(frozen=True, eq=False)
class Operator:
    """y = Σ_c shift(mask_c · x_c, offset_c), for a (band, row, col) cube x.

    `mask` is (1, row, col) if all bands share it, else (band, row, col). Bands move along
    `axis`: -1 for columns, -2 for rows. A fractional offset splits a band between two pixels.
    """

    mask: Tensor
    offsets: tuple[float, ...]
    axis: int = -1

    @property
    def cube_shape(self) -> tuple[int, int, int]:
        return len(self.offsets), self.mask.shape[1], self.mask.shape[2]

    @property
    def detector_shape(self) -> tuple[int, int]:
        shape = list(self.mask.shape[1:])
        shape[self.axis] += math.ceil(max(self.offsets))
        return shape[0], shape[1]

    @property
    def band_masks(self) -> Tensor:
        return self.mask.expand(self.cube_shape)

    @cached_property
    def taps(self) -> list[Tap]:
        taps = []
        for band, offset in enumerate(self.offsets):
            whole, part = int(offset), offset % 1
            taps.append(Tap(band, whole, 1 - part))
            if part:
                taps.append(Tap(band, whole + 1, part))
        return taps

    def window(self, y: Tensor, offset: int) -> Tensor:
        """The view of the detector that a band at this offset falls on."""
        return y.narrow(self.axis, offset, self.mask.shape[self.axis])

    @property
    def disperses(self) -> bool:
        """Whether the bands land at different places."""
        return any(self.offsets)

    def forward(self, x: Tensor) -> Tensor:
        return _Forward.apply(x, self.mask, self)

    def adjoint(self, y: Tensor) -> Tensor:
        return _Adjoint.apply(y, self.mask, self)

    def cropped(self, rows: slice, cols: slice) -> tuple["Operator", tuple[slice, ...]]:
        part = self.with_mask(self.mask[:, rows, cols])
        height, width = part.detector_shape
        return part, (slice(rows.start, rows.start + height), slice(cols.start, cols.start + width))

    def flat_field(self) -> Tensor:
        """The snapshot of a cube of ones."""
        return self.forward(self.mask.new_ones(()).expand(self.cube_shape))

    def with_mask(self, mask: Tensor) -> "Operator":
        return replace(self, mask=mask)


# Left to itself, autograd would allocate a whole cube for each band's gradient.
class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Tensor, operator: Operator) -> Tensor:
        ctx.operator = operator
        ctx.save_for_backward(x if mask.requires_grad else None)
        y, bands, masks = x.new_zeros(operator.detector_shape), x.unbind(), operator.band_masks
        for band, offset, share in operator.taps:
            operator.window(y, offset).addcmul_(bands[band], masks[band], value=share)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (x,) = ctx.saved_tensors
        of_mask = None if x is None else _mask_gradient(ctx.operator, x, gradient)
        return ctx.operator.adjoint(gradient), of_mask, None


class _Adjoint(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, mask: Tensor, operator: Operator) -> Tensor:
        ctx.operator = operator
        ctx.save_for_backward(y if mask.requires_grad else None)
        x, masks = y.new_zeros(operator.cube_shape), operator.band_masks
        for band, offset, share in operator.taps:
            x[band].addcmul_(operator.window(y, offset), masks[band], value=share)
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (y,) = ctx.saved_tensors
        of_mask = None if y is None else _mask_gradient(ctx.operator, gradient, y)
        return ctx.operator.forward(gradient), of_mask, None


def _mask_gradient(operator: Operator, x: Tensor, y: Tensor) -> Tensor:
    """The gradient of ⟨y, Hx⟩, in which the mask and the cube play the same part."""
    return operator.with_mask(x).adjoint(y).sum_to_size(operator.mask.shape)
