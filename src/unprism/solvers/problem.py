"""A snapshot as the solver sees it: in its own units, with pixels to trust and to hold out."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unprism.errors import require
from unprism.filters import blur, weighted_blur
from unprism.optics import Operator
from unprism.solvers.admm import rms
from unprism.solvers.settings import Settings

# A scene's peak over the bright end of its blurred, flat-fielded snapshot, typically.
PEAK_OVER_BRIGHT = 2.0
FEWEST_HELD_OUT = 200
FAINTEST_PATTERN, CLEAR_DARK = 0.02, 6.0


@dataclass(frozen=True, eq=False)
class Measurement:
    """y = Hx + z. Pixels of y that are not finite are left out of the fit.

    `sigma` is the rms of z and `peak` the top of the scene's range, where they are known.
    """

    y: Tensor
    operator: Operator
    sigma: float | None = None
    peak: float | None = None


class Problem:
    """The measurement with the mask scaled to a peak of 1, and y to a scene near [0, 1]."""

    def __init__(self, measurement: Measurement, settings: Settings, device: torch.device) -> None:
        operator, valid = measurement.operator, measurement.y.isfinite()
        require(
            tuple(valid.shape) == operator.detector_shape,
            f"the snapshot is {tuple(valid.shape)}, but the optics give {operator.detector_shape}",
        )
        mask_peak = float(operator.mask.max())
        require(mask_peak > 0, "the mask lets no light through")
        operator = operator.with_mask(operator.mask.float() / mask_peak)
        y = measurement.y.double().where(valid, 0) / mask_peak
        require(y.sum() > 0, "the snapshot holds no light: its usable pixels sum to zero or less")
        flat_field, weights = operator.flat_field().double(), valid.double()
        dark = None
        if settings.calibration.estimate_dark:
            # A spread detector's edges show the level. Without them, a guess can do harm.
            dark = first_dark(y, flat_field, weights, 0 if any(operator.offsets) else CLEAR_DARK)
        self.finds_dark, dark = dark is not None, dark or 0.0
        brightness = local_brightness(y - dark, flat_field, weights, 2.0)

        self.scale = PEAK_OVER_BRIGHT * bright_end(brightness)
        if settings.recorded_peak and measurement.peak:
            self.scale = measurement.peak
        self.y_scale = self.scale * mask_peak
        self.first_dark = dark / self.scale
        self.declared_variance = ((measurement.sigma or 0) / self.y_scale) ** 2
        self.operator = operator.with_mask(operator.mask.to(device))
        self.y, self.valid = (y / self.scale).float().to(device), valid.to(device)
        self.brightness = (brightness / self.scale).float().to(device)

        share = settings.calibration.holdout
        if share:
            share = max(share, min(0.1, FEWEST_HELD_OUT / y.numel()))
        # The same pixels for every seed and preset, so that their errors can be compared.
        draws = np.random.RandomState(20210828).random_sample(tuple(y.shape))
        self.held_out = torch.from_numpy(draws < share).to(device) & self.valid


def local_brightness(y: Tensor, flat_field: Tensor, weights: Tensor, sigma: float) -> Tensor:
    """The grey level that would give y, around each detector pixel."""
    light, expected = weighted_blur(torch.stack([y, flat_field]), weights, sigma)
    return light / expected.clamp(min=0.02 * expected.mean())


def first_dark(y: Tensor, flat_field: Tensor, weights: Tensor, clear: float) -> float | None:
    """Roughly, the level that y reads without light: the part of it that lacks the mask's pattern.

    None if all pixels get the same share of the light, so that it looks like a grey veil,
    or if it is under `clear` standard errors.
    """
    found, of_one = (
        (picture - flat_field * local_brightness(picture, flat_field, weights, 2.0)) * weights
        for picture in (y, weights)
    )
    if rms(of_one) < FAINTEST_PATTERN:
        return None
    level = 0.0
    for _ in range(4):
        # Evened out, so that edges and strong colours do not outvote the plain regions.
        power = blur((found - level * of_one).square(), 3.0)
        trusted = of_one / (power + 0.01 * power.mean() + 1e-200)
        level = float((trusted * found).sum() / (trusted * of_one).sum())
    return level if level**2 * (trusted * of_one).sum() >= clear**2 else None


def bright_end(brightness: Tensor) -> float:
    """Near the maximum, but not moved by a glint or a hot pixel; the mean covers point sources."""
    values = brightness.flatten()
    high = values.kthvalue(max(1, int(0.99 * len(values)))).values
    return float(torch.maximum(high, values.abs().mean()))
