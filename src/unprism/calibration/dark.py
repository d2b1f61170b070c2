"""A first estimate of the level that the detector reads without light."""

import torch
from torch import Tensor

from unprism.filters import blur, rms, weighted_blur

# The blur, in pixels, over which a scene is taken to be about one grey level.
NEIGHBOURHOOD = 2.0
# If the flat field varies by less than this, a dark level looks just like a grey veil.
FAINTEST_PATTERN = 0.02
# A dispersed detector's edges show the level. Without them a guess can do harm, so it must stand
# this many standard errors from zero.
CLEAR_WITHOUT_DISPERSION = 6.0
REWEIGHTINGS = 4


def local_brightness(y: Tensor, flat_field: Tensor, weights: Tensor) -> Tensor:
    """The grey level that would give y, around each detector pixel."""
    light, expected = weighted_blur(torch.stack([y, flat_field]), weights, NEIGHBOURHOOD)
    return light / expected.clamp(min=0.02 * expected.mean())


def first_dark(y: Tensor, flat_field: Tensor, weights: Tensor, disperses: bool) -> float | None:
    """The part of y that lacks the mask's pattern, or None if the snapshot does not show it.

    What a smooth grey scene cannot explain of y is regressed on the same part of a constant.
    """
    observed, regressor = (
        (picture - flat_field * local_brightness(picture, flat_field, weights)) * weights
        for picture in (y, weights)
    )
    if rms(regressor) < FAINTEST_PATTERN:
        return None
    level = 0.0
    for _ in range(REWEIGHTINGS):
        # By the local variance, so that edges and strong colours do not outvote plain regions.
        variance = blur((observed - level * regressor).square(), 3.0)
        weighted = regressor / (variance + 0.01 * variance.mean() + 1e-200)
        precision = (weighted * regressor).sum()
        level = float((weighted * observed).sum() / precision)
    clear = level**2 * precision >= CLEAR_WITHOUT_DISPERSION**2
    return level if disperses or clear else None
