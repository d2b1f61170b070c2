"""Estimates how the mask has moved since it was photographed. See optics.masks.warp for a pose."""

import math

import torch
from torch import Tensor

from unprism.filters import blur
from unprism.optics import Operator
from unprism.optics.masks import corner_distance, warp
from unprism.solvers.inner import DataStep
from unprism.solvers.pattern import Pattern, detail, ridge_solve
from unprism.solvers.problem import Problem
from unprism.solvers.settings import Calibration

POSE_SIZE, RIGID, NUDGE = 6, 4, 0.02
# A pose is believed if it explains this share of what the unmoved mask leaves unexplained,
# and this many times what its parameters would explain by chance.
SMALLEST_GAIN, OVER_CHANCE = 0.02, 30
# The round after which an unmoved mask is tested against the estimate, which sees finer errors.
TEST_ROUND = 1
# The estimate has already absorbed part of the mask's error, so each step falls short.
OVERSHOOT = 1.5
BLUR_RANGE = (-0.5, 0.7)


def first_pose(problem: Problem, calibration: Calibration) -> Tensor:
    """Check that the mask fits at all, and find its pose from the snapshot alone."""
    operator = problem.operator
    unmoved = pose = operator.mask.new_zeros(POSE_SIZE)
    patterned = bool(detail(operator.mask).abs().max() > 1e-4)
    if not (patterned and (calibration.check or calibration.align)):
        return unmoved
    pattern = Pattern(problem)
    move, share = pattern.best_move(operator, pose[:2])
    _, unmoved_share = pattern.fit(pattern.regressors(operator, detail(operator.mask)))
    pose = _descend(pattern, operator, _moved(pose, move))
    if pose.any():
        # A large sub-pixel shift can hide which whole step is right, so look again.
        move, share = pattern.best_move(posed(problem, pose)[0], pose[:2])
        pose = _descend(pattern, operator, _moved(pose, move)) if any(move) else pose
    if calibration.check:
        pattern.check(operator, share)
    chance = OVER_CHANCE * 10 / pattern.contrast.numel()
    if share - unmoved_share < max(chance, 0.002 * share):
        pose = unmoved
    if calibration.check:
        pattern.check_step(posed(problem, pose)[0])
    return pose if calibration.align else unmoved


def _moved(pose: Tensor, move: tuple[int, int]) -> Tensor:
    return pose + pose.new_tensor([*move, 0, 0, 0, 0])


def _descend(pattern: Pattern, operator: Operator, pose: Tensor) -> Tensor:
    """Gauss-Newton on the rigid part of the pose, together with the scene's mean spectrum."""
    for _ in range(12):
        mask, slopes = _linearize(operator.mask, pose, RIGID)
        columns = pattern.regressors(operator, detail(mask))
        spectrum, _ = pattern.fit(columns)
        moves = torch.stack([spectrum @ pattern.regressors(operator, detail(s)) for s in slopes])
        change = pattern.fit(torch.cat([columns, moves]))[0][-RIGID:].clamp(-0.5, 0.5)
        if change.abs().max() < (0.02 if pose.any() else 0.1):
            break
        pose = pose + torch.cat([change, change.new_zeros(POSE_SIZE - RIGID)])
    return pose


def _linearize(mask: Tensor, pose: Tensor, count: int) -> tuple[Tensor, list[Tensor]]:
    """The mask at this pose, and its slope along each of the first `count` parameters."""
    moved, nudges = warp(mask, pose)[0], NUDGE * torch.eye(POSE_SIZE, device=pose.device)
    return moved, [(warp(mask, pose + nudge)[0] - moved) / NUDGE for nudge in nudges[:count]]


def refine(problem: Problem, pose: Tensor, x: Tensor, data: DataStep, index: int) -> Tensor:
    """One Gauss-Newton step on y - Hx, in the metric in which the data step sees that residual."""
    moving = bool(pose.any())
    if not (moving or index == TEST_ROUND):
        return pose
    operator, smooth = data.operator, blur(x, 1.5)
    residual = (problem.y - operator.forward(smooth)) * data.used
    whitened = data.gram.solve(residual)
    power = blur(whitened.square(), 3.0)
    trust = data.used / (power + 0.05 * power.median() + 1e-20).sqrt()
    _, slopes = _linearize(problem.operator.mask, pose, POSE_SIZE)
    moves = torch.stack([operator.with_mask(slope).forward(smooth) * data.used for slope in slopes])
    moves = torch.stack([(data.gram.solve(move) * trust).flatten() for move in moves])
    target = (whitened * trust).flatten()
    change = ridge_solve(moves @ moves.T, moves @ target)
    gain = float(change @ (moves @ target) / (target @ target + 1e-20))
    if not moving and gain < max(SMALLEST_GAIN, OVER_CHANCE * POSE_SIZE / len(target)):
        return pose
    pose = pose + (OVERSHOOT * change).clamp(-0.3, 0.3)
    pose[RIGID:].clamp_(*BLUR_RANGE)
    # Sharpening along the dispersion trades against flatter spectra, and would run away.
    pose[operator.axis].clamp_(min=0)
    return pose


def posed(problem: Problem, pose: Tensor) -> tuple[Operator, Operator | None]:
    """H with the mask at this pose, and the operator that gives the variance of its unknown rim."""
    operator = problem.operator
    if not pose.any():
        return operator, None
    mask, outside = warp(operator.mask, pose)
    return operator.with_mask(mask), operator.with_mask(outside[None].square() * mask.var())


def describe(pose: Tensor, mask: Tensor) -> dict[str, float]:
    down, right, turn, growth, blur_down, blur_across = pose.tolist()
    corner = corner_distance(mask)
    return {
        "shift_down_px": down,
        "shift_right_px": right,
        "rotation_deg": math.degrees(turn / corner),
        "scale": 1 + growth / corner,
        "blur_down_px2": blur_down,
        "blur_across_px2": blur_across,
    }
