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
from unprism.optics.resampling import Placement, centred, covered, resampled

# A picture with more pixels than this for each of the cube's, along a side, is binned first.
FINEST_SCALE = 4
USUAL_GAMMA = 2.2
# The share of the pixels that are left out of the fit, to show the noise.
HOLDOUT = 0.02
# Shares of the picture's Nyquist frequency. Between them, aliasing and softness take over.
FULLY_SEEN, UNSEEN = 0.6, 1.0
# The same for a soft picture, as the share of a frequency's contrast that its blur has left.
SHARP_ENOUGH, TOO_SOFT = 0.7, 0.35
# A picture that shows this share of the frequencies is taken to show all, which is much faster.
NEARLY_ALL = 0.7


@dataclass(frozen=True, eq=False)
class SideView:
    """A side picture on the solver's device, and for the solver's bands."""

    values: Tensor  # (channel, row, col), up to 1
    usable: Tensor  # as `values`; neither clipped nor missing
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
    shading: tuple[float, ...] = (0.0,) * 5  # of `shading_terms`, in the log of a gain
    blur: float = 0.0  # the variance, in the cube's pixels², by which the picture is softer
    variance: float = 0.0  # of noise and model error


def side_view(
    side: SidePicture, curves: Tensor | None, shape: tuple[int, int], device: torch.device
) -> SideView:
    values, usable = side.values.float(), side.values.isfinite()
    require(usable.all(0).any(), "all of its pixels are clipped or missing")
    top = float(values[usable].max())
    require(top > float(values[usable].min()) and top > 0, "it is blank")
    values = (values / top).nan_to_num(1.0, 1.0, 0.0)
    scale = min(usable.shape[1] / shape[0], usable.shape[2] / shape[1])
    binning = math.ceil(scale / FINEST_SCALE)
    if binning > 1:
        # It is light that adds up, and the gamma is not known yet.
        gamma = USUAL_GAMMA if side.eight_bits else 1.0
        values = _power(F.avg_pool2d(_power(values, gamma), binning), 1 / gamma)
        usable = F.max_pool2d((~usable).float(), binning) == 0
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
        shading = torch.tensordot(light.new_tensor(found.shading), shading_terms(light), 1)
        down, across = (
            _filter(1 / self._contrast(size).clamp(min=TOO_SOFT)).to(light)
            for size in self.view.shape
        )
        return down @ (light * shading.exp()) @ across

    def _contrast(self, size: int) -> Tensor:
        """What the picture's blur leaves of each cosine."""
        return (-self.found.blur / 2 * (math.pi * torch.arange(size) / size) ** 2).exp()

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
    def usable(self) -> Tensor:
        """For each channel. Interpolation spreads what a clipped pixel lacks to its neighbours."""
        reach = max(1, round(self.found.placement.scale))
        near = F.max_pool2d((~self.view.usable).float(), 2 * reach + 1, 1, reach)
        return covered(near == 0, self.found.placement, self.view.shape)

    @cached_property
    def valid(self) -> Tensor:
        """The pixels that have all channels."""
        return self.usable.all(0)

    @cached_property
    def held_out(self) -> Tensor:
        return held_out_pixels(self.valid, HOLDOUT)

    @cached_property
    def fitted(self) -> Tensor:
        """For each channel."""
        return self.usable & ~self.held_out if self.calibrating else self.usable

    @cached_property
    def passbands(self) -> tuple[Tensor, Tensor] | None:
        """Filters down and across that keep what a coarse or soft picture shows, if not all."""
        scale, gains = self.found.placement.scale, []
        for size in self.view.shape:
            sharp = (self._contrast(size) - TOO_SOFT) / (SHARP_ENOUGH - TOO_SOFT)
            fine = (UNSEEN - torch.arange(size) / (size * scale)) / (UNSEEN - FULLY_SEEN)
            gains.append(sharp.minimum(fine).clamp(0, 1).square())
        if gains[0].mean() > NEARLY_ALL:
            return None
        down, across = (_filter(of_axis).to(self.view.values) for of_axis in gains)
        return down, across

    @cached_property
    def seen_share(self) -> float:
        """Of the grid's frequencies."""
        return math.prod(float(passband.diagonal().mean()) for passband in self.passbands or ())

    def seen(self, pictures: Tensor) -> Tensor:
        """Without the detail that is finer than the picture's pixels."""
        return self.passbands[0] @ pictures @ self.passbands[1] if self.passbands else pictures


def shading_terms(pictures: Tensor) -> Tensor:
    """(term, row, col). Two lenses darken their corners differently, by about a quadratic."""
    radius = max(pictures.shape[1:]) / 2
    down, right = (centred(size, pictures) / radius for size in pictures.shape[1:])
    down, right = torch.meshgrid(down, right, indexing="ij")
    terms = torch.stack([down, right, down**2, down * right, right**2])
    return terms - terms.mean((1, 2), keepdim=True)


def _filter(gains: Tensor) -> Tensor:
    """The matrix that scales each cosine by its gain."""
    cosines = dct_matrix(len(gains))
    return cosines.T * gains @ cosines


def laplacian(pictures: Tensor) -> Tensor:
    padded = F.pad(pictures, (1, 1, 1, 1), "replicate")
    return padded[..., 1:-1].diff(n=2, dim=-2) + padded[..., 1:-1, :].diff(n=2, dim=-1)


def _power(values: Tensor, exponent: float) -> Tensor:
    """Noise may take a linear picture below zero."""
    return values.abs().pow(exponent).copysign(values)
