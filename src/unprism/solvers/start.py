"""The first estimate of the cube."""

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.calibration import ScaledView
from unprism.filters import blur
from unprism.optics import Operator

# A broad spectrum smears its light along the dispersion. An ordinary scene leaves under 0.01 of the
# snapshot's energy in structure finer than this many pixels, and spots of narrow lines over 0.1.
SMEAR_PIXELS, UNSMEARED_SHARE = 13, 0.06
# Spots are sought as sums of Gaussians, wide ones first: they show most of the mask's pattern.
SPOT_SIGMAS, STEPS_A_SIGMA = (2.2, 1.5, 1.0), 50
# A level added to both sides of the ratio, as a share of y's mean: noise on black counts little.
BACKGROUND = 0.02
LARGEST_EXTRAPOLATION = 3.0


def smooth_start(view: ScaledView, operator: Operator, spectrum: Tensor) -> Tensor:
    """Each pixel has this spectrum, as bright as the places where its bands land."""
    unmasked = operator.with_mask(torch.ones_like(operator.mask[:1]))
    spectrum = spectrum[:, None, None]
    return spectrum * (unmasked.adjoint(view.brightness) * spectrum).mean(0)


def may_show_narrow_spots(view: ScaledView) -> bool:
    """Whether most of the light may come from small objects with narrow spectra."""
    if max(view.operator.offsets) < SMEAR_PIXELS:
        return False
    smeared = lines = view.brightness.movedim(view.operator.axis, -1)
    for _ in range(2):
        smeared = F.avg_pool1d(smeared, SMEAR_PIXELS, 1, SMEAR_PIXELS // 2, count_include_pad=False)
    return bool((lines - smeared).square().sum() > UNSMEARED_SHARE * lines.square().sum())


def sparse_start(view: ScaledView, operator: Operator) -> Tensor:
    """Richardson-Lucy on a blurred cube, with the extrapolation of Biggs and Andrews (1997).

    Only in its own band does a spot's picture, divided by the mask, come out smooth. Multiplicative
    steps find that band, where a prior that expects broad spectra would lock on to another.
    """
    valid = (view.valid & ~view.held_out).to(view.y)
    y = (view.y - view.first_dark).clamp(min=0) * valid
    background, sensitivity = BACKGROUND * y.mean(), operator.adjoint(valid)
    x = (y.mean() / operator.flat_field().mean()).expand(operator.cube_shape)
    for sigma in SPOT_SIGMAS:
        normaliser = blur(sensitivity, sigma) + 1e-3
        amplitudes = previous = x + 1e-3 * x.mean()
        for step in range(STEPS_A_SIGMA):
            trend = ((amplitudes + 1e-12) / (previous + 1e-12)) ** (step / (step + 3))
            ahead = amplitudes * trend.clamp(1 / LARGEST_EXTRAPOLATION, LARGEST_EXTRAPOLATION)
            ratio = (y + background) / (operator.forward(blur(ahead, sigma)) + background)
            previous = amplitudes
            amplitudes = ahead * blur(operator.adjoint(ratio * valid), sigma) / normaliser
            amplitudes.clamp_(min=1e-12)  # subnormal numbers are slow
        x = blur(amplitudes, sigma)
    return x
