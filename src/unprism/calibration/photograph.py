"""Finds the blur and the level that a mask's photograph has, and the mask has not.

The photograph suggests each, since a mask's cells are open or shut. But a mask may truly be soft
or grey, so the snapshot must agree.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.calibration.least_squares import ridge_solve
from unprism.calibration.pattern import MOST_GROUPS, detail, evening_gain
from unprism.calibration.regression import Regression, unexplained
from unprism.filters import blur, dct_matrix, quantile
from unprism.optics import Operator
from unprism.optics.bench import deblurred, variance_of

# The blurs that are tried, on a square of this side. Under the first, a blur costs under 0.3 dB.
SIGMAS, SQUARE = [0.45 + 0.05 * index for index in range(24)], 96
# Undoing a blur must make the mask this much more two-valued, by its kurtosis.
SHARPER = 0.94
# The snapshot must show this share of the variance that the photograph suggests, and this much.
SHOWN_SHARE, LEAST_SHOWN = 0.7, 0.16
# A later estimate has more of the scene's edges, which mimic up to this much.
LEAST_SHOWN_LATER = 0.45
# It must stand this many standard errors out, since a false blur costs more than a true one gains.
BLUR_CLEAR = 2.3
# The photograph's floor is what this share of its pixels stays under, which allows for its noise.
DARKEST_SHARE = 0.02
# Lower floors are a mask's own, and cost under 0.3 dB if they are not.
LOWEST_FLOOR = 0.025
# An estimate has fitted the mask's pattern in every detail finer than this many pixels.
OVERFITTED_DETAIL = 6.0
SPECTRAL_COSINES = 10
# The blocks, in pixels across and along the dispersion, whose errors are taken as independent.
BLOCK = 4, 32


def photographed_blur(photograph: Tensor) -> float:
    """The variance of the blur that, undone, leaves the mask most nearly two-valued."""
    top, left = ((side - min(side, SQUARE)) // 2 for side in photograph.shape[1:])
    square = photograph[:1, top : top + SQUARE, left : left + SQUARE]
    light = blur(square, 8.0).clamp(min=1e-3)

    def kurtosis(sigma: float) -> float:
        values = deblurred(square, sigma) / light
        values = values - values.mean()
        return float(values.pow(4).mean() / (values.square().mean().square() + 1e-20))

    best, lowest = 0.0, (unsharpened := kurtosis(0.0))
    for sigma in SIGMAS:
        # It overshoots a little at its minimum, so a gain too small to matter ends the search.
        if (value := kurtosis(sigma)) > (0.985 if lowest < SHARPER * unsharpened else 1) * lowest:
            break
        best, lowest = sigma, value
    return variance_of(best) if lowest < SHARPER * unsharpened else 0.0


def shows_blur(
    operator: Operator, y: Tensor, x: Tensor, used: Tensor, variance: float, early: bool
) -> bool:
    """A blurred product is the product of the blurred parts, plus variance times their slopes'."""
    regression = Regression(operator, y, x, used, detail, smoothing=2.5)
    smooth, mask = regression.smooth, operator.mask
    slopes = zip(torch.gradient(mask, dim=(1, 2)), torch.gradient(smooth, dim=(1, 2)), strict=True)
    by_blur = torch.stack([operator.with_mask(a).forward(b) for a, b in slopes]).sum(0)
    # The scene's own fine detail is most of the target, and the pattern's strength is uncertain.
    others = [regression.through(mask - mask.mean())]
    for axis in (1, 2):
        first, last = smooth.narrow(axis, 0, 1), smooth.narrow(axis, -1, 1)
        others.append(operator.forward(smooth.diff(2, axis, prepend=first, append=last)))
    (regressor,) = unexplained(regression.regressors(others), regression.regressors([by_blur]))
    shown = float(regressor @ regression.target / (regressor @ regressor + 1e-20))
    errors = regressor * (regression.target - shown * regressor) / (regressor @ regressor + 1e-20)
    # More than the photograph has cannot be blur: the scene's edges mimic that much of it.
    mimicked = max(shown - variance, 0)
    error = math.hypot(_standard_error(errors.view_as(y), operator.axis), mimicked)
    least = LEAST_SHOWN if early else LEAST_SHOWN_LATER
    return shown > max(SHOWN_SHARE * variance, least, BLUR_CLEAR * error)


def floor_of(mask: Tensor) -> float:
    """The highest level that the mask's darkest pixels allow; 0 if it is too low to matter."""
    floor = float(quantile(mask, DARKEST_SHARE))
    return floor if floor > LOWEST_FLOOR else 0.0


def level_imprint(mask: Tensor, x: Tensor) -> float:
    """By how many standard errors an estimate is brighter where the mask is open.

    It must be, to make up for a level in the mask. A scene's texture does not sway this, as it does
    `missing_level`, but it does not tell the level's size.
    """
    brightness = x.mean(0)
    fine = detail(brightness)
    gain = evening_gain(fine)
    regressor = detail(mask[0]) * blur(brightness, 2.0) * gain
    products = F.avg_pool2d((fine * gain * regressor)[None], 2, ceil_mode=True)
    return float(products.sum() / (products.norm() + 1e-20))


def missing_level(operator: Operator, y: Tensor, x: Tensor, used: Tensor) -> tuple[float, float]:
    """The level that is still in the operator's mask, and its standard error.

    x explains the snapshot's mean light. With a level in the mask it does so with too little light
    for the mask's pattern, which is regressed band by band on the scene's brightness.
    """
    smooth, mean = blur(x, OVERFITTED_DETAIL), operator.mask.mean()
    residual = detail((y - operator.forward(smooth)) * used) * used
    weights = (
        used * (blur(residual.square(), 8.0) + 1e-3 * residual.square().mean() + 1e-20).rsqrt()
    )
    # Not on x itself, whose colours are too pale where the prior has had to guess them.
    spectrum = smooth.mean((1, 2), keepdim=True)
    grey, groups = smooth.mean(0) * spectrum / spectrum.mean(), min(len(x), MOST_GROUPS)
    patterns = operator.with_mask(operator.mask - mean).group_pictures(grey, groups)
    cosines = dct_matrix(groups)[:SPECTRAL_COSINES].to(x)
    # A photograph that is softer than the mask lacks contrast too, but only in its finest detail.
    sharpening = operator.with_mask(operator.mask - blur(operator.mask, 0.5)).forward(smooth)
    pictures = torch.cat([(cosines @ patterns.flatten(1)).view(-1, *y.shape), sharpening[None]])
    regressors = (detail(pictures) * weights).flatten(1)
    target, normal = (residual * weights).flatten(), regressors @ regressors.T
    shares = F.adaptive_avg_pool1d(spectrum.view(1, -1), groups)[0]
    influence = ridge_solve(normal, F.pad(cosines @ shares / shares.sum(), (0, 1))) @ regressors
    gain = (influence @ target).clamp(min=-0.5)
    errors = (influence * unexplained(regressors, target)).view_as(y)
    return float(mean * gain / (1 + gain)), float(mean) * _standard_error(errors, operator.axis)


def _standard_error(errors: Tensor, axis: int) -> float:
    """Of the sum of a picture of errors, which are alike within a block."""
    lines = errors.movedim(axis, -1)[None]
    return float(F.avg_pool2d(lines, BLOCK, ceil_mode=True, divisor_override=1).norm())
