"""Estimates how the mask has moved since it was photographed. See optics.warp for a pose."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from unprism.calibration.options import SelfCalibration
from unprism.calibration.pattern import Pattern, detail, ridge_solve
from unprism.calibration.scaled_view import ScaledView
from unprism.filters import blur
from unprism.optics import Operator
from unprism.optics.warp import BLUR, POSE_SIZE, SOFTNESS, corner_distance, from_outside, warp

NUDGE = 0.02
# A pose is believed if it explains this share of what the unmoved mask leaves unexplained,
# and this many times what its parameters would explain by chance.
SMALLEST_GAIN, OVER_CHANCE = 0.02, 30
# The round after which an unmoved mask is tested against the estimate, which sees finer errors.
TEST_ROUND = 1
# The estimate has already absorbed part of the mask's error, so each step falls short.
OVERSHOOT, LONGEST_STEP = 1.5, 0.3
LOWEST, HIGHEST = (*[-math.inf] * SOFTNESS, -0.5, -0.5, -0.5), (*[math.inf] * SOFTNESS, 1, 0.7, 0.7)
# At half a pixel, blur looks much like softness. This pull towards zero leaves it to softness.
BLUR_PULL = 0.01
# The rim's error is overstated, so that the prior alone fills in the scene there.
RIM_DOUBT, ALIASING_DOUBT = 5.0, 2.5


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
    for _ in range(12):
        mask, slopes = _linearize(operator.mask, pose, BLUR)
        columns = pattern.regressors(operator, detail(mask))
        spectrum, _ = pattern.fit(columns)
        moves = torch.stack([spectrum @ pattern.regressors(operator, detail(s)) for s in slopes])
        change = pattern.fit(torch.cat([columns, moves]))[0][-BLUR:].clamp(-0.5, 0.5)
        change[SOFTNESS].clamp_(-pose[SOFTNESS], 1 - pose[SOFTNESS])
        # Softness means nothing until the mask has left its own pixels.
        if change.abs().max() < 0.02 or (not pose.any() and change[:SOFTNESS].abs().max() < 0.1):
            break
        pose = torch.cat([pose[:BLUR] + change, pose[BLUR:]])
    return pose


def _linearize(mask: Tensor, pose: Tensor, count: int) -> tuple[Tensor, list[Tensor]]:
    """The mask at this pose, and its slope along each of the first `count` parameters."""
    moved, nudges = warp(mask, pose), NUDGE * torch.eye(POSE_SIZE, device=pose.device)
    return moved, [(warp(mask, pose + nudge) - moved) / NUDGE for nudge in nudges[:count]]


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

    `operator` is H at this pose, and y has no dark level.
    """
    moving = bool(pose.any())
    # Without a spread on the detector, the estimate's own spectral error would pass for a shift.
    if not (moving or (index == TEST_ROUND and operator.disperses)):
        return pose
    smooth = blur(x, 1.5)
    residual = (y - operator.forward(smooth)) * used
    whitened = whiten(residual)
    power = blur(whitened.square(), 3.0)
    trust = used / (power + 0.05 * power.median() + 1e-20).sqrt()
    _, slopes = _linearize(view.operator.mask, pose, POSE_SIZE)
    moves = torch.stack([operator.with_mask(slope).forward(smooth) * used for slope in slopes])
    moves = torch.stack([(whiten(move) * trust).flatten() for move in moves])
    target = (whitened * trust).flatten()
    normal, projection = moves @ moves.T, moves @ target
    gain = float(ridge_solve(normal, projection) @ projection / (target @ target + 1e-20))
    if not moving and gain < max(SMALLEST_GAIN, OVER_CHANCE * POSE_SIZE / len(target)):
        return pose
    pull = BLUR_PULL * normal.diagonal()
    pull[:BLUR] = 0
    lowest, highest = pose.new_tensor(LOWEST), pose.new_tensor(HIGHEST)
    # Sharpening along the dispersion trades against flatter spectra, and would run away.
    lowest[operator.axis] = 0
    steps = ((end - pose).clamp(-LONGEST_STEP, LONGEST_STEP) for end in (lowest, highest))
    return pose + _solve_within(normal + pull.diag(), OVERSHOOT * projection - pull * pose, *steps)


def _solve_within(normal: Tensor, right: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    """Normal equations with bounds, by coordinate descent."""
    a, b, low, high = (part.cpu().double().numpy() for part in (normal, right, lowest, highest))
    x = np.zeros_like(b)
    for i in [*range(len(x))] * 100:
        x[i] = min(max(x[i] + (b[i] - a[i] @ x) / (a[i, i] + 1e-30), low[i]), high[i])
    return right.new_tensor(x)


def posed(view: ScaledView, pose: Tensor) -> Operator:
    """H with the mask at this pose."""
    operator = view.operator
    return operator.with_mask(warp(operator.mask, pose)) if pose.any() else operator


def mask_error_std(view: ScaledView, pose: Tensor) -> Tensor:
    """The rms error to allow for at each pixel of the mask at this pose."""
    mask = view.operator.mask
    variance = RIM_DOUBT**2 * mask.var() * from_outside(mask, pose).square()
    if pose[SOFTNESS] < 0:
        # Sharper than a spline: the mask has detail between its pixels that the photograph lacks.
        spline = pose.clone()
        spline[SOFTNESS] = 0
        variance += ALIASING_DOUBT**2 * (warp(mask, pose) - warp(mask, spline)).square().mean()
    return variance.sqrt()


def describe(pose: Tensor, mask: Tensor) -> dict[str, float]:
    down, right, turn, growth, softness, blur_down, blur_across = pose.tolist()
    corner = corner_distance(mask)
    return {
        "shift_down_px": down,
        "shift_right_px": right,
        "rotation_deg": math.degrees(turn / corner),
        "scale": 1 + growth / corner,
        "softness": softness,
        "blur_down_px2": blur_down,
        "blur_across_px2": blur_across,
    }
