"""A side picture with what is known of its camera: on the cube's grid, it is Ax plus noise."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.calibration.scaled_view import held_out_pixels
from unprism.errors import require
from unprism.filters import dct_matrix
from unprism.optics import SidePicture
from unprism.optics.resampling import Placement, covered, resampled

# A picture with more pixels than this for each of the cube's, along a side, is binned first.
FINEST_SCALE = 4
USUAL_GAMMA = 2.2
# The share of the pixels that are left out of the fit, to show the noise.
HOLDOUT = 0.02
# Shares of the picture's Nyquist frequency. Between them, aliasing and softness take over.
FULLY_SEEN, UNSEEN = 0.6, 1.0


@dataclass(frozen=True, eq=False)
class SideView:
    """A side picture on the solver's device, and for the solver's bands."""

    values: Tensor  # (channel, row, col), up to 1
    usable: Tensor  # (row, col); no channel is clipped or missing
    curves: Tensor | None  # (channel, band); the response, up to a factor for each channel
    binning: int
    shape: tuple[int, int]  # of the cube's grid
    name: str


@dataclass(frozen=True)
class SideCalibration:
    """(1 - toe) p^gamma + toe p is linear in the light, for a picture's values p."""

    placement: Placement
    response: tuple[tuple[float, ...], ...] = ()  # A, as (channel, band)
    black: tuple[float, ...] = ()  # what each channel reads without light
    gamma: float = 1.0
    toe: float = 0.0
    blur: float = 0.0  # the variance, in the cube's pixels², by which the picture is softer
    variance: float = 0.0  # of noise and model error


def side_view(
    side: SidePicture, curves: Tensor | None, shape: tuple[int, int], device: torch.device
) -> SideView:
    values, usable = side.values.float(), side.values.isfinite().all(0)
    require(usable.any(), "all of its pixels are clipped or missing")
    top = float(values[:, usable].max())
    require(top > float(values[:, usable].min()) and top > 0, "it is blank")
    values = (values / top).nan_to_num(1.0, 1.0, 0.0)
    scale = min(usable.shape[0] / shape[0], usable.shape[1] / shape[1])
    binning = math.ceil(scale / FINEST_SCALE)
    if binning > 1:
        # It is light that adds up, and the gamma is not known yet.
        gamma = USUAL_GAMMA if side.eight_bits else 1.0
        values = _power(F.avg_pool2d(_power(values, gamma), binning), 1 / gamma)
        usable = F.max_pool2d((~usable)[None].float(), binning)[0] == 0
    return SideView(values.to(device), usable.to(device), curves, binning, shape, side.name)


@dataclass(frozen=True, eq=False)
class CalibratedSide:
    view: SideView
    found: SideCalibration
    calibrating: bool = False

    @cached_property
    def light(self) -> Tensor:
        """The picture made linear, on the cube's grid and as sharp as the cube."""
        found, values = self.found, self.view.values
        linear = _power(values, found.gamma).lerp(values, found.toe)
        light = resampled(linear, found.placement, self.view.shape)
        return light - found.blur / 2 * laplacian(light)

    @cached_property
    def response(self) -> Tensor:
        return self.view.values.new_tensor(self.found.response)

    @cached_property
    def y(self) -> Tensor:
        return self.light - self.light.new_tensor(self.found.black)[:, None, None]

    def predicted(self, x: Tensor) -> Tensor:
        """Ax."""
        return torch.tensordot(self.response, x, 1)

    @cached_property
    def valid(self) -> Tensor:
        """Interpolation spreads what a clipped pixel lacks to its neighbours."""
        reach = math.ceil(self.found.placement.scale)
        near = F.max_pool2d((~self.view.usable)[None].float(), 2 * reach + 1, 1, reach)[0]
        return covered(near == 0, self.found.placement, self.view.shape)

    @cached_property
    def held_out(self) -> Tensor:
        return held_out_pixels(self.valid, HOLDOUT)

    @cached_property
    def fitted(self) -> Tensor:
        return self.valid & ~self.held_out if self.calibrating else self.valid

    @cached_property
    def passbands(self) -> tuple[Tensor, Tensor] | None:
        """Filters down and across that keep what a coarse picture shows. None if it shows all."""
        scale = self.found.placement.scale
        if scale > 0.9:
            return None
        filters = []
        for size in self.view.shape:
            frequencies, cosines = torch.arange(size) / (size * scale), dct_matrix(size)
            gains = ((UNSEEN - frequencies) / (UNSEEN - FULLY_SEEN)).clamp(0, 1).square()
            filters.append((cosines.T * gains @ cosines).to(self.view.values))
        return filters[0], filters[1]

    def seen(self, pictures: Tensor) -> Tensor:
        """Without the detail that is finer than the picture's pixels."""
        return self.passbands[0] @ pictures @ self.passbands[1] if self.passbands else pictures


def laplacian(pictures: Tensor) -> Tensor:
    padded = F.pad(pictures, (1, 1, 1, 1), "replicate")
    return padded[..., 1:-1].diff(n=2, dim=-2) + padded[..., 1:-1, :].diff(n=2, dim=-1)


def _power(values: Tensor, exponent: float) -> Tensor:
    """Noise may take a linear picture below zero."""
    return values.abs().pow(exponent).copysign(values)
