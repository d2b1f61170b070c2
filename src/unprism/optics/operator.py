"""The sensing operator H of a coded aperture, matrix-free."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.optics.smear import Smear, split


class Tap(NamedTuple):
    """The share of one band that lands a whole number of pixels along the canvas."""

    offset: int
    share: float


@dataclass(frozen=True, eq=False)
class Operator:
    """y = Σ_c shift(mask_c · x_c, offset_c), for a (band, row, col) cube x.

    `mask` is (1, row, col) if all bands share it, else (band, row, col). Bands move along
    `axis`: -1 for columns, -2 for rows. A fractional offset splits a band between two pixels.
    The detector is `length` pixels long, or else just long enough for the offsets. It sees a part
    of the *canvas*, which holds all the light.
    """

    mask: Tensor
    offsets: tuple[float, ...]
    axis: int = -1
    length: int | None = None
    smear: Smear | None = None

    @property
    def cube_shape(self) -> tuple[int, int, int]:
        return len(self.offsets), self.mask.shape[1], self.mask.shape[2]

    @property
    def detector_shape(self) -> tuple[int, int]:
        return self._shape(self.length or self.mask.shape[self.axis] + math.ceil(max(self.offsets)))

    @property
    def band_masks(self) -> Tensor:
        return self.mask.expand(self.cube_shape)

    @property
    def disperses(self) -> bool:
        """Whether the bands land at different places."""
        return any(self.offsets)

    @property
    def couples_lines(self) -> bool:
        return bool(self.smear and self.smear.couples_lines)

    @property
    def has_continuous_light(self) -> bool:
        return bool(self.smear and self.smear.between == 1)

    @property
    def step(self) -> float:
        """The mean distance from one band to the next."""
        return (max(self.offsets) - min(self.offsets)) / max(len(self.offsets) - 1, 1)

    @property
    def taps(self) -> list[list[Tap]]:
        """Those of each band."""
        return _taps(self.offsets, self.step, self.smear)[0]

    @cached_property
    def canvas_margins(self) -> tuple[int, int]:
        """By how much the canvas overhangs the detector at each end; negative if it is shorter."""
        taps, before = _taps(self.offsets, self.step, self.smear)
        length = self.mask.shape[self.axis] + max(tap.offset for band in taps for tap in band)
        return before, length - before - self.detector_shape[self.axis]

    def forward(self, x: Tensor) -> Tensor:
        return _Forward.apply(x, self.mask, self)

    def adjoint(self, y: Tensor) -> Tensor:
        return _Adjoint.apply(y, self.mask, self)

    def group_pictures(self, x: Tensor, groups: int) -> Tensor:
        """What each group of neighbouring bands adds to Hx. Autograd cannot follow this."""
        before, after = self.canvas_margins
        length = before + self.detector_shape[self.axis] + after
        canvas, width = x.new_zeros(groups, *self._shape(length)), self.mask.shape[self.axis]
        pictures, bands = canvas.unbind(), len(self.offsets)
        for band, (light, mask, taps) in enumerate(zip(x, self.band_masks, self.taps, strict=True)):
            picture = pictures[band * groups // bands]
            if self.couples_lines:
                light = self._across_lines(light * mask, band)
            for offset, share in taps:
                window = picture.narrow(self.axis, offset, width)
                if self.couples_lines:
                    window.add_(light, alpha=share)
                else:
                    window.addcmul_(light, mask, value=share)
        return self._padded(canvas, -before, -after)

    def _gathered(self, y: Tensor) -> Tensor:
        canvas, width = self._padded(y, *self.canvas_margins), self.mask.shape[self.axis]
        x = y.new_empty(self.cube_shape)
        for band, (out, mask, taps) in enumerate(zip(x, self.band_masks, self.taps, strict=True)):
            (offset, share), *others = taps
            light = canvas.narrow(self.axis, offset, width)
            if others:
                light = light * share
            for offset, share in others:
                light.add_(canvas.narrow(self.axis, offset, width), alpha=share)
            if self.couples_lines:
                light = self._across_lines(light, band, transposed=True)
            torch.mul(light, mask, out=out)
        return x

    def _across_lines(self, picture: Tensor, band: int, transposed: bool = False) -> Tensor:
        assert self.smear
        across, mixed = -3 - self.axis, torch.zeros_like(picture)
        lines = picture.shape[across]
        for gap, shares in _line_shares(self.smear, lines, picture.dtype, picture.device)[band]:
            count, to, source = lines - abs(gap), max(-gap, 0), max(gap, 0)
            shares = shares[to : to + count].unsqueeze(self.axis)
            if transposed:
                to, source = source, to
            mixed.narrow(across, to, count).addcmul_(picture.narrow(across, source, count), shares)
        return mixed

    def within_lines(self) -> "Operator":
        """The nearest operator that keeps light in its line. Each has its neighbours' masks."""
        if not (self.smear and self.couples_lines):
            return self
        squares, bands = self.band_masks.square(), range(len(self.offsets))
        mixed = torch.stack([self._across_lines(squares[band], band) for band in bands])
        mask = (mixed if len(self.mask) > 1 else mixed.mean(0, keepdim=True)).sqrt()
        return _WithinLines(mask, self.offsets, self.axis, self.length, self.smear)

    def _shape(self, length: int) -> tuple[int, int]:
        _, rows, cols = self.mask.shape
        return (rows, length) if self.axis == -1 else (length, cols)

    def _padded(self, pictures: Tensor, before: int, after: int) -> Tensor:
        if not (before or after):
            return pictures
        return F.pad(pictures, (before, after) if self.axis == -1 else (0, 0, before, after))

    def cropped(self, rows: slice, cols: slice) -> tuple["Operator", tuple[slice, ...]]:
        part = replace(self, mask=self.mask[:, rows, cols], length=None)
        left = self.detector_shape[self.axis] - (rows, cols)[self.axis].start
        part = replace(part, length=min(part.detector_shape[self.axis], left))
        height, width = part.detector_shape
        return part, (slice(rows.start, rows.start + height), slice(cols.start, cols.start + width))

    def flat_field(self) -> Tensor:
        """The snapshot of a cube of ones."""
        return self.forward(self.mask.new_ones(()).expand(self.cube_shape))

    def flat_fields(self, most_groups: int) -> Tensor:
        """The same for each band alone, or for each group of bands if there are more."""
        ones = self.mask.new_ones(()).expand(self.cube_shape)
        return self.group_pictures(ones, min(len(ones), most_groups))

    def with_mask(self, mask: Tensor) -> "Operator":
        return replace(self, mask=mask)


class _WithinLines(Operator):
    @property
    def couples_lines(self) -> bool:
        return False


@lru_cache(maxsize=64)
def _taps(
    offsets: tuple[float, ...], step: float, smear: Smear | None
) -> tuple[list[list[Tap]], int]:
    """And how many pixels of the canvas lie before the detector."""
    kernels = [
        smear.along(band, offset, step) if smear else split(offset)
        for band, offset in enumerate(offsets)
    ]
    before = -min(map(min, kernels))
    taps = [[Tap(place + before, share) for place, share in kernel.items()] for kernel in kernels]
    return taps, before


@lru_cache(maxsize=64)
def _line_shares(
    smear: Smear, lines: int, dtype: torch.dtype, device: torch.device
) -> list[list[tuple[int, Tensor]]]:
    return [
        [(gap, shares.to(device, dtype)) for gap, shares in smear.across(band, lines).items()]
        for band in range(len(smear.blur))
    ]


# Left to itself, autograd would allocate a whole cube for each band's gradient.
class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Tensor, operator: Operator) -> Tensor:
        ctx.operator = operator
        ctx.save_for_backward(x if mask.requires_grad else None)
        return operator.group_pictures(x, 1)[0].clone()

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
        return operator._gathered(y)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (y,) = ctx.saved_tensors
        of_mask = None if y is None else _mask_gradient(ctx.operator, gradient, y)
        return ctx.operator.forward(gradient), of_mask, None


def _mask_gradient(operator: Operator, x: Tensor, y: Tensor) -> Tensor:
    """The gradient of ⟨y, Hx⟩, in which the mask and the cube play the same part."""
    return operator.with_mask(x).adjoint(y).sum_to_size(operator.mask.shape)
