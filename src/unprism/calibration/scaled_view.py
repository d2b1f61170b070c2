"""A view as the solver sees it: in its own units, with pixels to trust and to hold out."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unprism.calibration.dark import first_dark, local_brightness
from unprism.calibration.options import SelfCalibration
from unprism.calibration.outliers import Screening, screen
from unprism.errors import require
from unprism.filters import quantile
from unprism.optics import Operator, View
from unprism.optics.warp import warp

# A scene's peak over the bright end of its blurred, flat-fielded snapshot, typically.
PEAK_OVER_BRIGHT = 2.0
# In an ordinary scene, the snapshot's brightest spots exceed its bright end by up to this factor.
USUAL_HIGHLIGHTS = 1.2
# A prism thins a small object's light, so the object stands out by about this power of its spot.
SMEARED_POWER, BRIGHTEST_HIGHLIGHTS = 4, 7.0
# A small snapshot holds out a larger share, so that the error's mean is steady.
FEWEST_HELD_OUT, LARGEST_RAISED_SHARE = 200, 0.1
# The same pixels are held out for every seed and preset, so that their errors can be compared.
HELD_OUT_SEED = 20210828
NO_LIGHT = "the snapshot holds no light: its usable pixels sum to zero or less"


@dataclass(frozen=True, eq=False)
class ScaledView:
    """The mask is scaled to a peak of 1, and y so that the scene spans about [0, 1]."""

    y: Tensor  # zero where it is not valid
    operator: Operator
    valid: Tensor
    screening: Screening | None  # its hot pixels are not valid
    held_out: Tensor
    brightness: Tensor  # the grey level that would give y, around each detector pixel
    scale: float  # the solver's unit of x, in the snapshot's units
    y_scale: float  # the same for y
    highlights: float  # the factor by which small bright objects exceed that unit, or 1
    first_dark: float
    finds_dark: bool
    declared_variance: float
    known: bool
    mask_std: Tensor | None


def scale_view(
    view: View,
    options: SelfCalibration,
    device: torch.device,
    peak: float | None = None,
    pose: Tensor | None = None,
) -> ScaledView:
    """Without a `peak`, the scene's range is estimated from the snapshot.

    Light through a mask that has moved would pass for a dark level, unless its `pose` is given.
    """
    operator, valid = view.operator, view.y.isfinite()
    require(
        tuple(valid.shape) == operator.detector_shape,
        f"the snapshot is {tuple(valid.shape)}, but the optics give {operator.detector_shape}",
    )
    mask_peak = float(operator.mask.max())
    require(mask_peak > 0, "the mask lets no light through")
    operator = operator.with_mask(operator.mask.float() / mask_peak)
    y = view.y.double().where(valid, 0) / mask_peak
    require(y.sum() > 0, NO_LIGHT)
    screening = screen(y, valid, operator) if options.find_hot_pixels else None
    if screening:
        y, valid = y.where(~screening.hot, 0), valid & ~screening.hot
        require(y.sum() > 0, f"{NO_LIGHT}, once its hot pixels are left out")

    mask = operator.mask if pose is None else warp(operator.mask, pose.to(operator.mask))
    flat_field, weights = operator.with_mask(mask).flat_field().double(), valid.double()
    dark = None
    if options.estimate_dark:
        dark = first_dark(y, flat_field, weights, operator.disperses)
    brightness = local_brightness(y - (dark or 0.0), flat_field, weights)
    scale = peak or PEAK_OVER_BRIGHT * _bright_end(brightness)
    if screening:
        marks = screening.hot, screening.raised, screening.suspects
        hot, raised, suspects = (pixels.to(device) for pixels in marks)
        screening = Screening(hot, raised, screening.least_spread / scale, suspects)
    return ScaledView(
        y=(y / scale).float().to(device),
        operator=operator.with_mask(operator.mask.to(device)),
        valid=valid.to(device),
        screening=screening,
        held_out=held_out_pixels(valid, options.holdout).to(device),
        brightness=(brightness / scale).float().to(device),
        scale=scale,
        y_scale=scale * mask_peak,
        highlights=_highlights(brightness * (PEAK_OVER_BRIGHT / scale), operator.disperses),
        first_dark=(dark or 0.0) / scale,
        finds_dark=dark is not None,
        declared_variance=((view.sigma or 0) / (scale * mask_peak)) ** 2,
        known=view.known,
        mask_std=None if view.mask_std is None else view.mask_std.to(device) / mask_peak,
    )


def held_out_pixels(valid: Tensor, share: float) -> Tensor:
    if share:
        share = max(share, min(LARGEST_RAISED_SHARE, FEWEST_HELD_OUT / valid.numel()))
    draws = np.random.RandomState(HELD_OUT_SEED).random_sample(tuple(valid.shape))
    return torch.from_numpy(draws < share).to(valid.device) & valid


def _bright_end(brightness: Tensor) -> float:
    """Near the maximum, but not moved by a glint or a hot pixel; the mean covers point sources."""
    return max(float(quantile(brightness, 0.99)), float(brightness.abs().mean()))


def _highlights(brightness: Tensor, smeared: bool) -> float:
    """Of a brightness whose bright end is 1."""
    excess = max(float(quantile(brightness, 0.9995)) / USUAL_HIGHLIGHTS, 1.0)
    return min(excess ** (SMEARED_POWER if smeared else 1), BRIGHTEST_HIGHLIGHTS)
