"""The sensing operator H, matrix-free."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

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

    def forward(self, x: Tensor) -> Tensor:
        y, masks = x.new_zeros(self.detector_shape), self.band_masks
        for band, offset, share in self.taps:
            self.window(y, offset).addcmul_(x[band], masks[band], value=share)
        return y

    def adjoint(self, y: Tensor) -> Tensor:
        x, masks = y.new_zeros(self.cube_shape), self.band_masks
        for band, offset, share in self.taps:
            x[band].addcmul_(self.window(y, offset), masks[band], value=share)
        return x

    def __call__(self, x: Tensor) -> Tensor:
        """`forward` for autograd, whose gradient is one adjoint instead of a cube per band."""
        y: Tensor = _Differentiable.apply(x, self)
        return y

    def flat_field(self) -> Tensor:
        """The snapshot of a cube of ones."""
        return self.forward(self.mask.new_ones(()).expand(self.cube_shape))

    def with_mask(self, mask: Tensor) -> "Operator":
        return replace(self, mask=mask)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: "torch.autograd.function.FunctionCtx", x: Tensor, op: Operator) -> Tensor:
        ctx.operator = op  # type: ignore[attr-defined]
        return op.forward(x)

    @staticmethod
    def backward(ctx, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[no-untyped-def]
        return ctx.operator.adjoint(gradient), None
