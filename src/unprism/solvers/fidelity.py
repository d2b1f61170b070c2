"""The weight of each detector pixel, from the noise and model error that the fit shows."""

import torch
from torch import Tensor

from unprism.filters import weighted_blur
from unprism.solvers.admm import rms
from unprism.solvers.problem import Problem

LEVELS = 4
# A level with few pixels leans on the mean of all levels, as on this many more pixels.
LEAN = 25
# Sizes are taken as mean(√|r|)², which unresolved edges sway little. This makes that an rms.
GAUSSIAN_RMS = 1.479


def estimate_variance(problem: Problem, residual: Tensor, fitted: Tensor) -> Tensor:
    """Each pixel's noise variance, from y - Hx after a fit to the `fitted` pixels.

    A linear fit of leverage h shrinks a fitted pixel's residual by 1 - h, and predicts a held-out
    pixel with variance σ² / (1 - h). So σ² is the product of the two rms values, whatever h is.
    Shot noise and mask errors grow with the light, so σ² is found at a few levels of brightness.
    """
    light = weighted_blur(problem.y - problem.first_dark, problem.valid.float(), 2.0)
    light = light.clamp(min=0).sqrt()
    levels = torch.linspace(0, 1, LEVELS, device=light.device)[:, None, None]
    nearness = (1 - (light / light.max() - levels).abs() * (LEVELS - 1)).clamp(min=0)
    variance = torch.ones_like(levels)
    for pixels in (fitted, problem.held_out):
        errors = residual.abs().sqrt() * pixels
        lean = LEAN * errors.sum() / pixels.sum().clamp(min=1)
        total, count = ((nearness * m).sum((1, 2), keepdim=True) for m in (errors, pixels))
        variance *= GAUSSIAN_RMS * ((total + lean) / (count + LEAN)).square()
    return (nearness * variance).sum(0)


def fidelity_weights(variance: Tensor, fitted: Tensor, strength: float, eta: float) -> Tensor:
    """w in ½ Σ w (y - Hx)²: 1 for an exact pixel, and η·strength² / σ² for a noisy one.

    The prior acts with weight η·strength², and a posterior wants that weight to be σ².
    """
    return fitted / (1 + variance / (eta * strength**2)) if eta else fitted.float()


def relative_error(residual: Tensor, y: Tensor, pixels: Tensor) -> Tensor:
    return rms(residual * pixels) / rms(y * pixels).clamp(min=1e-20)
