"""Estimates how the mask has moved since it was photographed. See optics.warp for a pose."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from unprism.calibration.options import SelfCalibration
from unprism.calibration.pattern import POWER_BLUR, POWER_FLOOR, Pattern, detail, ridge_solve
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

# The step of the finite differences that give the mask's derivatives by its pose.
DIFFERENCE_STEP = 0.02
# The snapshot alone shows all of a pose but its blur, which comes last in the vector.
WITHOUT_BLUR = BLUR_DOWN
# Gauss-Newton on the snapshot alone. The mask is linear in its pose for about half a pixel.
MOST_ITERATIONS, LONGEST_FIRST_STEP, CONVERGED = 12, 0.5, 0.02
# A first step under this many pixels is left to the test against the estimate, which is finer.
SMALLEST_FIRST_STEP = 0.1
# A pose is believed if it explains this share of what the unmoved mask leaves unexplained,
# and this many times what its parameters would explain by chance.
SMALLEST_GAIN, OVER_CHANCE = 0.02, 30
# The round after which an unmoved mask is tested against the estimate.
TEST_ROUND = 1
# This blur, in pixels, takes the mask's imprint out of an estimate.
IMPRINT_BLUR = 1.5
# The estimate has already absorbed part of the mask's error, so each step falls short.
OVERSHOOT, LONGEST_STEP = 1.5, 0.3
# Past these, warp's three-tap filters ring or change sign. Other parameters are free.
BOUNDS = {SOFTNESS: (-0.5, 1.0), BLUR_DOWN: (-0.5, 0.7), BLUR_ACROSS: (-0.5, 0.7)}
# At half a pixel, blur looks much like softness. This ridge on the blur leaves it to softness.
BLUR_RIDGE = 0.01
COORDINATE_SWEEPS = 100
# The rim's error is overstated by this factor, so that the prior alone fills in the scene there.
RIM_ERROR_FACTOR = 5.0
# The detail that a photograph lacks, over the part of it that sharper interpolation restores.
ALIASING_ERROR_FACTOR = 2.5


def first_pose(view: ScaledView, options: SelfCalibration) -> Tensor:
    """Check that the mask fits at all, and find its pose from the snapshot alone."""
    operator = view.operator
    unmoved = pose = operator.mask.new_zeros(POSE_SIZE)
    patterned = bool(detail(operator.mask).abs().max() > 1e-4)
    if not (patterned and (options.check or options.align)):
        return unmoved
    pattern = Pattern(view)
    move, share = pattern.best_move(operator, pose[:2])
    _, unmoved_share = pattern.fit(pattern.regressors(operator, detail(operator.mask)))
    pose = _descend(pattern, operator, _moved(pose, move))
    if pose.any():
        # A large sub-pixel shift can hide which whole step is right, so look again.
        move, share = pattern.best_move(posed(view, pose), pose[:2])
        pose = _descend(pattern, operator, _moved(pose, move)) if any(move) else pose
    if options.check:
        pattern.check(operator, share)
    chance = OVER_CHANCE * 10 / pattern.contrast.numel()
    if share - unmoved_share < max(chance, 0.002 * share):
        pose = unmoved
    if options.check:
        pattern.check_step(posed(view, pose))
    return pose if options.align else unmoved


def _moved(pose: Tensor, move: tuple[int, int]) -> Tensor:
    return torch.cat([pose[:2] + pose.new_tensor(move), pose[2:]])


def _descend(pattern: Pattern, operator: Operator, pose: Tensor) -> Tensor:
    """Gauss-Newton on all of the pose but its blur, together with the scene's mean spectrum."""
    for _ in range(MOST_ITERATIONS):
        mask, derivatives = _linearize(operator.mask, pose, WITHOUT_BLUR)
        by_spectrum = pattern.regressors(operator, detail(mask))
        spectrum, _ = pattern.fit(by_spectrum)
        by_pose = [spectrum @ pattern.regressors(operator, detail(d)) for d in derivatives]
        solution, _ = pattern.fit(torch.cat([by_spectrum, torch.stack(by_pose)]))
        change = solution[len(spectrum) :].clamp(-LONGEST_FIRST_STEP, LONGEST_FIRST_STEP)
        change[SOFTNESS].clamp_(-pose[SOFTNESS], 1 - pose[SOFTNESS])
        if change.abs().max() < CONVERGED:
            break
        # Softness means nothing until the mask has left its own pixels.
        if not pose.any() and change[:SOFTNESS].abs().max() < SMALLEST_FIRST_STEP:
            break
        pose = torch.cat([pose[:WITHOUT_BLUR] + change, pose[WITHOUT_BLUR:]])
    return pose


def _linearize(mask: Tensor, pose: Tensor, count: int) -> tuple[Tensor, list[Tensor]]:
    """The mask at this pose, and its derivative by each of the first `count` parameters."""
    moved = warp(mask, pose)
    steps = DIFFERENCE_STEP * torch.eye(POSE_SIZE, device=pose.device)[:count]
    return moved, [(warp(mask, pose + step) - moved) / DIFFERENCE_STEP for step in steps]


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
    _, derivatives = _linearize(view.operator.mask, pose, POSE_SIZE)
    changes = [operator.with_mask(d).forward(smooth) * used for d in derivatives]
    jacobian = torch.stack([(whiten(change) * weights).flatten() for change in changes])
    normal, projection = jacobian @ jacobian.T, jacobian @ target

    gain = float(ridge_solve(normal, projection) @ projection / (target @ target + 1e-20))
    if not has_moved and gain < max(SMALLEST_GAIN, OVER_CHANCE * POSE_SIZE / len(target)):
        return pose
    ridge = BLUR_RIDGE * normal.diagonal()
    ridge[:WITHOUT_BLUR] = 0
    right_side = OVERSHOOT * projection - ridge * pose
    return pose + _solve_within(normal + ridge.diag(), right_side, *_step_bounds(pose, operator))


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


def _solve_within(normal: Tensor, right_side: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    """Normal equations with bounds, by coordinate descent."""
    parts = normal, right_side, lowest, highest
    a, b, low, high = (part.cpu().double().numpy() for part in parts)
    x = np.zeros_like(b)
    for _ in range(COORDINATE_SWEEPS):
        for i in range(len(x)):
            best = x[i] + (b[i] - a[i] @ x) / (a[i, i] + 1e-30)
            x[i] = min(max(best, low[i]), high[i])
    return right_side.new_tensor(x)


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
