"""Tests against an estimate whether a mask that seemed unmoved has moved after all."""

import torch
from torch import Tensor

from unprism.calibration.least_squares import ridge_solve
from unprism.calibration.pattern import MOST_GROUPS, Pattern
from unprism.calibration.pose_search import snapshot_confirms
from unprism.calibration.regression import Regression, unexplained
from unprism.optics.warp import BLUR_ACROSS, BLUR_DOWN, POSE_SIZE, warp

# A pose is believed if it explains this share of what the unmoved mask leaves unexplained,
# and this many times what its parameters would explain by chance.
SMALLEST_GAIN, OVER_CHANCE = 0.02, 30
# The standard errors by which the snapshot alone must agree. A scene's texture gives an aligned
# mask up to about four, mostly as blur. So less will do for a marked sharpening.
CONFIRMING, CONFIRMING_SHARPENING, MARKED_SHARPENING = 5.0, 3.0, -0.1


def suggests_move(regression: Regression, by_pose: Tensor, by_bench: Tensor) -> bool:
    """`by_pose` and `by_bench` are the regressors of those parameters."""

    def gains_enough(others: Tensor) -> bool:
        jacobian, target = (unexplained(others, part) for part in (by_pose, regression.target))
        projection = jacobian @ target
        explained = ridge_solve(jacobian @ jacobian.T, projection) @ projection
        gain = float(explained / (target @ target + 1e-20))
        return gain >= max(SMALLEST_GAIN, OVER_CHANCE * POSE_SIZE / len(target))

    if not gains_enough(by_bench):
        return False
    # An estimate that has yet to find a line's band shows the mask too faintly, like a blur.
    groups = min(len(regression.smooth), MOST_GROUPS)
    by_band = regression.regressors(regression.operator.group_pictures(regression.smooth, groups))
    return gains_enough(torch.cat([by_bench, by_band]))


def confirmed(regression: Regression, y: Tensor, step: Tensor) -> Tensor:
    """As much of an unmoved mask's first step as the snapshot alone bears out.

    An early estimate of narrow spectra or small spots errs much as a mask does that is blurred
    along the dispersion. That can drown the true part of a step, so its parts are tried alone too.
    """
    operator = regression.operator
    mask, unmoved = operator.mask, Pattern(y, regression.used).match(operator)
    motion, cross_blur = step.clone(), torch.zeros_like(step)
    motion[[BLUR_DOWN, BLUR_ACROSS]] = 0
    across = BLUR_DOWN if operator.axis == -1 else BLUR_ACROSS
    cross_blur[across] = step[across]
    for_cross_blur = CONFIRMING_SHARPENING if step[across] < MARKED_SHARPENING else CONFIRMING
    candidates = (step, CONFIRMING), (motion, CONFIRMING), (cross_blur, for_cross_blur)
    for candidate, standard_errors in candidates:
        if snapshot_confirms(unmoved, warp(mask, candidate) - mask, standard_errors):
            return candidate
    return torch.zeros_like(step)
