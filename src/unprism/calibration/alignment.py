"""Estimates how the mask has moved since it was photographed. See optics.warp for a pose."""

import math
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from unprism.calibration.least_squares import ridge_solve, solve_within
from unprism.calibration.mask_check import check_mask, check_step
from unprism.calibration.options import SelfCalibration
from unprism.calibration.pattern import MOST_GROUPS, POWER_BLUR, POWER_FLOOR, Pattern, has_pattern
from unprism.calibration.pose_search import derivatives, search_pose, snapshot_confirms
from unprism.calibration.scaled_view import ScaledView
from unprism.filters import blur
from unprism.optics import Operator
from unprism.optics.warp import (
    BLUR_ACROSS,
    BLUR_DOWN,
    DOWN,
    GROWTH,
    POSE_SIZE,
    RIGHT,
    SOFTNESS,
    TURN,
    corner_distance,
    from_outside,
    warp,
)

# A pose is believed if it explains this share of what the unmoved mask leaves unexplained,
# and this many times what its parameters would explain by chance.
SMALLEST_GAIN, OVER_CHANCE = 0.02, 30
# The round after which an unmoved mask is tested against the estimate.
TEST_ROUND = 1
# The standard errors by which the snapshot alone must agree. A scene's texture gives an aligned
# mask up to about four, mostly as blur. So less will do for a marked sharpening.
CONFIRMING, CONFIRMING_SHARPENING, MARKED_SHARPENING = 5.0, 3.0, -0.1
# This blur, in pixels, takes the mask's imprint out of an estimate.
IMPRINT_BLUR = 1.5
# The estimate has already absorbed part of the mask's error, so each step falls short.
OVERSHOOT, LONGEST_STEP = 1.5, 0.3
# Past these, warp's three-tap filters ring or change sign. Other parameters are free.
BOUNDS = {SOFTNESS: (-0.5, 1.0), BLUR_DOWN: (-0.5, 0.7), BLUR_ACROSS: (-0.5, 0.7)}
# At half a pixel, blur looks much like softness. This ridge on the blur leaves it to softness.
BLUR_RIDGE = 0.01
# The rim's error is overstated by this factor, so that the prior alone fills in the scene there.
RIM_ERROR_FACTOR = 5.0
# The detail that a photograph lacks, over the part of it that sharper interpolation restores.
ALIASING_ERROR_FACTOR = 2.5


def first_pose(view: ScaledView, options: SelfCalibration) -> Tensor:
    """Check that the mask fits at all, and find its pose from the snapshot alone."""
    no_move = view.operator.mask.new_zeros(POSE_SIZE)
    if not ((options.check or options.align) and has_pattern(view.operator.mask)):
        return no_move
    pattern = Pattern(view.y, view.valid)
    pose, match = search_pose(pattern.match(view.operator))
    if options.check:
        check_step(pattern, view.operator)
        check_mask(match, view.brightness)
    return pose if options.align else no_move


def refine(
    view: ScaledView,
    pose: Tensor,
    operator: Operator,
    y: Tensor,
    x: Tensor,
    used: Tensor,
    whiten: Callable[[Tensor], Tensor],
    index: int,
) -> Tensor:
    """One Gauss-Newton step on y - Hx, in the metric `whiten` in which the data step sees it.

    `operator` is H at this pose, y has no dark level, and `index` counts the rounds.
    """
    has_moved = bool(pose.any())
    # Without a spread on the detector, the estimate's own spectral error would pass for a shift.
    if not (has_moved or (index == TEST_ROUND and operator.disperses)):
        return pose

    smooth = blur(x, IMPRINT_BLUR)
    residual = whiten((y - operator.forward(smooth)) * used)
    power = blur(residual.square(), POWER_BLUR)
    weights = used / (power + POWER_FLOOR * power.median() + 1e-20).sqrt()
    target = (residual * weights).flatten()

    def regressors(changes_of_y: Iterable[Tensor]) -> Tensor:
        return torch.stack([(whiten(change * used) * weights).flatten() for change in changes_of_y])

    slopes = derivatives(view.operator.mask, pose, list(range(POSE_SIZE)))
    jacobian = regressors(operator.with_mask(slope).forward(smooth) for slope in slopes)
    if not has_moved:
        if not _gains_enough(jacobian, target):
            return pose
        # An estimate that has yet to find a line's band shows the mask too faintly, like a blur.
        by_band = regressors(_light_of_each_band(operator, smooth))
        if not _gains_enough(_unexplained(by_band, jacobian), _unexplained(by_band, target)):
            return pose

    normal, projection = jacobian @ jacobian.T, jacobian @ target
    ridge, blurs = torch.zeros_like(pose), [BLUR_DOWN, BLUR_ACROSS]
    ridge[blurs] = BLUR_RIDGE * normal.diagonal()[blurs]
    right_side = OVERSHOOT * projection - ridge * pose
    step = solve_within(normal + ridge.diag(), right_side, *_step_bounds(pose, operator))
    return pose + step if has_moved else _confirmed(view, used, step)


def _unexplained(regressors: Tensor, targets: Tensor) -> Tensor:
    """The least-squares residual of one target, or of each row."""
    return targets - targets @ regressors.T @ ridge_solve(regressors @ regressors.T, regressors)


def _gains_enough(jacobian: Tensor, target: Tensor) -> bool:
    projection = jacobian @ target
    explained = ridge_solve(jacobian @ jacobian.T, projection) @ projection
    gain = float(explained / (target @ target + 1e-20))
    return gain >= max(SMALLEST_GAIN, OVER_CHANCE * POSE_SIZE / len(target))


def _light_of_each_band(operator: Operator, x: Tensor) -> Iterator[Tensor]:
    """Many bands are taken in groups."""
    for bands in torch.arange(len(x), device=x.device).tensor_split(min(len(x), MOST_GROUPS)):
        yield operator.forward(torch.zeros_like(x).index_copy(0, bands, x[bands]))


def _confirmed(view: ScaledView, used: Tensor, step: Tensor) -> Tensor:
    """As much of an unmoved mask's first step as the snapshot alone bears out.

    An early estimate of narrow spectra or small spots errs much as a mask does that is blurred
    along the dispersion. That can drown the true part of a step, so its parts are tried alone too.
    """
    mask, unmoved = view.operator.mask, Pattern(view.y, used).match(view.operator)
    motion, cross_blur = step.clone(), torch.zeros_like(step)
    motion[[BLUR_DOWN, BLUR_ACROSS]] = 0
    across = BLUR_DOWN if view.operator.axis == -1 else BLUR_ACROSS
    cross_blur[across] = step[across]
    for_cross_blur = CONFIRMING_SHARPENING if step[across] < MARKED_SHARPENING else CONFIRMING
    candidates = (step, CONFIRMING), (motion, CONFIRMING), (cross_blur, for_cross_blur)
    for candidate, standard_errors in candidates:
        if snapshot_confirms(unmoved, warp(mask, candidate) - mask, standard_errors):
            return candidate
    return torch.zeros_like(step)


def _step_bounds(pose: Tensor, operator: Operator) -> tuple[Tensor, Tensor]:
    """The lowest and the highest change that each parameter may make in one round."""
    bounds = [BOUNDS.get(index, (-math.inf, math.inf)) for index in range(POSE_SIZE)]
    lowest, highest = pose.new_tensor(bounds).T
    # Sharpening along the dispersion trades against flatter spectra, and would run away.
    lowest[BLUR_ACROSS if operator.axis == -1 else BLUR_DOWN] = 0
    return (
        (lowest - pose).clamp(-LONGEST_STEP, LONGEST_STEP),
        (highest - pose).clamp(-LONGEST_STEP, LONGEST_STEP),
    )


def posed(view: ScaledView, pose: Tensor) -> Operator:
    """H with the mask at this pose."""
    operator = view.operator
    return operator.with_mask(warp(operator.mask, pose)) if pose.any() else operator


def mask_error_std(view: ScaledView, pose: Tensor) -> Tensor:
    """The rms error to allow for at each pixel of the mask at this pose."""
    mask = view.operator.mask
    variance = RIM_ERROR_FACTOR**2 * mask.var() * from_outside(mask, pose).square()
    if pose[SOFTNESS] < 0:
        # Sharper than a spline: the mask has detail between its pixels that the photograph lacks.
        spline = pose.clone()
        spline[SOFTNESS] = 0
        restored = warp(mask, pose) - warp(mask, spline)
        variance += ALIASING_ERROR_FACTOR**2 * restored.square().mean()
    return variance.sqrt()


def describe(pose: Tensor, mask: Tensor) -> dict[str, float]:
    """The pose in the units that a result reports."""
    values, corner = pose.tolist(), corner_distance(mask)
    return {
        "shift_down_px": values[DOWN],
        "shift_right_px": values[RIGHT],
        "rotation_deg": math.degrees(values[TURN] / corner),
        "scale": 1 + values[GROWTH] / corner,
        "softness": values[SOFTNESS],
        "blur_down_px2": values[BLUR_DOWN],
        "blur_across_px2": values[BLUR_ACROSS],
    }
