"""The variance of noise and model error at each detector pixel, as the fit shows it."""

from dataclasses import replace

import torch
from torch import Tensor

from unprism.calibration.pattern import detail
from unprism.calibration.scaled_view import ScaledView
from unprism.filters import rms, weighted_blur

BRIGHTNESS_LEVELS = 4
# Each level's estimate is shrunk towards the mean of all levels, as by this many more pixels.
PRIOR_COUNT = 25
# Sizes are taken as mean(√|r|)², which unresolved edges sway little. This makes that an rms.
GAUSSIAN_RMS = 1.479
# About a third of the fine detail that a smooth start leaves unexplained is taken for noise.
# That is cautious, because noise that is fitted early never leaves the cube.
DETAIL_OVER_NOISE = 3


def first_variance(view: ScaledView, residual: Tensor) -> Tensor:
    """From y - Hx of a start that has not been fitted."""
    unfitted = replace(view, held_out=view.valid)
    return (
        estimate_variance(unfitted, detail(residual * view.valid), view.valid) / DETAIL_OVER_NOISE
    )


def estimate_variance(view: ScaledView, residual: Tensor, fitted: Tensor) -> Tensor:
    """Each pixel's noise variance, from y - Hx after a fit to the `fitted` pixels.

    A linear fit of leverage h shrinks a fitted pixel's residual by 1 - h, and predicts a held-out
    pixel with variance σ² / (1 - h). So σ² is the product of the two rms values, whatever h is.
    Shot noise and mask errors grow with the light, so σ² is found at a few levels of brightness.
    """
    light = weighted_blur(view.y - view.first_dark, view.valid.float(), 2.0)
    light = light.clamp(min=0).sqrt()
    levels = torch.linspace(0, 1, BRIGHTNESS_LEVELS, device=light.device)[:, None, None]
    nearness = (1 - (light / light.max() - levels).abs() * (BRIGHTNESS_LEVELS - 1)).clamp(min=0)
    variance = torch.ones_like(levels)
    for pixels in (fitted, view.held_out):
        errors = residual.abs().sqrt() * pixels
        prior_total = PRIOR_COUNT * errors.sum() / pixels.sum().clamp(min=1)
        total = (nearness * errors).sum((1, 2), keepdim=True)
        count = (nearness * pixels).sum((1, 2), keepdim=True)
        variance *= GAUSSIAN_RMS * ((total + prior_total) / (count + PRIOR_COUNT)).square()
    return (nearness * variance).sum(0)


def fidelity_weights(variance: Tensor, fitted: Tensor, strength: float, eta: float) -> Tensor:
    """w in ½ Σ w (y - Hx)²: 1 for an exact pixel, and η·strength² / σ² for a noisy one.

    The prior acts with weight η·strength², and a posterior wants that weight to be σ².
    """
    return fitted / (1 + variance / (eta * strength**2)) if eta else fitted.float()


def relative_error(residual: Tensor, y: Tensor, pixels: Tensor) -> Tensor:
    return rms(residual * pixels) / rms(y * pixels).clamp(min=1e-20)
