"""Finds the mask's pose from the snapshot alone. See optics.warp for a pose."""

import torch
from torch import Tensor

from unprism.calibration.least_squares import ridge_solve
from unprism.calibration.pattern import Match, clearly_positive, clearly_smaller, is_periodic
from unprism.optics.warp import DOWN, GROWTH, POSE_SIZE, RIGHT, SOFTNESS, TURN, warp

# The step of the finite differences that give the mask's derivatives by its pose.
DIFFERENCE_STEP = 0.02
SHIFT = [DOWN, RIGHT]
# Gauss-Newton. The mask is linear in its pose for about half a pixel.
MOST_ITERATIONS, LONGEST_STEP, CONVERGED = 12, 0.5, 0.02
# In real light the steps can swing to and fro, and change the fit by less than this part.
STALLED = 0.002
# A first step under this many pixels is left to the test against the estimate, which is finer.
SMALLEST_FIRST_STEP = 0.1
# Two neighbouring moves tie if one explains this part of what the other does.
TIE = 0.97
# A move along stripes changes nothing. This ridge, a share of the strongest derivative's sum of
# squares, keeps such parameters still.
POSE_RIDGE = 0.01
# A pose must add this part to the share, and what this many regressors would add by chance.
SMALLEST_GAIN, SMALLEST_GAIN_IN_REGRESSORS = 0.002, 300
# A scene's colours can mimic small moves of a periodic mask. So its pose must explain this part of
# all that was left, and each pixel of its move costs this part of the share.
SMALLEST_GAIN_IF_PERIODIC, MOVE_COST_IF_PERIODIC = 0.2, 0.02


def search_pose(unmoved: Match) -> tuple[Tensor, Match]:
    """The pose, and the match at that pose. It is zero unless a move is clearly better."""
    if is_periodic(unmoved.operator.mask.mean(0), unmoved.operator.axis):
        return _search_periodic(unmoved)
    no_move, free = unmoved.operator.mask.new_zeros(POSE_SIZE), [DOWN, RIGHT, TURN, GROWTH]
    pose, match = _descend(unmoved, _shifted(no_move, _first_shift(unmoved)), free)
    if not pose.any():
        return no_move, unmoved
    # A large sub-pixel shift can hide which whole step is right, so look again.
    move = match.best_move(already=pose[SHIFT]).move
    if any(move):
        pose, match = _descend(unmoved, _shifted(pose, move), free)
    believed = _clearly_better(match, unmoved, SMALLEST_GAIN * match.in_place.share)
    return (pose, match) if believed else (no_move, unmoved)


def _first_shift(unmoved: Match) -> tuple[float, float]:
    """The best whole move. If the next pixel ties with no move, the slope at zero would be flat."""
    best = unmoved.best_move()
    down, right = max([(0, -1), (0, 1), (-1, 0), (1, 0)], key=unmoved.share_at)
    if best.move == (0, 0) and unmoved.share_at((down, right)) > TIE * best.share > 0:
        return down / 2, right / 2
    return best.move


def _search_periodic(unmoved: Match) -> tuple[Tensor, Match]:
    """Only a shift: where colours vary, a periodic pattern's phase does, as if turned or scaled.

    The whole pixels of the shift, and then its fraction, must each prove themselves.
    """
    pose, match = unmoved.operator.mask.new_zeros(POSE_SIZE), unmoved
    whole = _shifted(pose, unmoved.best_move(cost=MOVE_COST_IF_PERIODIC).move)
    for candidate in ((whole, _match_at(unmoved, whole)), _descend(unmoved, whole, SHIFT)):
        needed = SMALLEST_GAIN_IF_PERIODIC * (1 - match.in_place.share)
        if _clearly_better(candidate[1], match, needed):
            pose, match = candidate
    return pose, match


def _clearly_better(match: Match, other: Match, smallest_gain: float) -> bool:
    by_chance = SMALLEST_GAIN_IN_REGRESSORS / match.pattern.contrast.numel()
    if match.in_place.share - other.in_place.share < max(smallest_gain, by_chance):
        return False
    return clearly_smaller(match.residual(match.in_place), other.residual(other.in_place))


def snapshot_confirms(unmoved: Match, mask_change: Tensor, standard_errors: float) -> bool:
    """Whether the snapshot alone clearly asks for a small change of the mask, of this sign."""
    change = unmoved.with_spectrum(mask_change)
    # What another spectrum could do as well is no evidence.
    spectrum = ridge_solve(unmoved.normal, unmoved.regressors @ change.flatten())
    change = change - (spectrum @ unmoved.regressors).view_as(change)
    return clearly_positive(change * unmoved.residual(unmoved.in_place), standard_errors)


def derivatives(mask: Tensor, pose: Tensor, parameters: list[int]) -> list[Tensor]:
    """Of the mask at this pose, by each of these parameters."""
    moved = warp(mask, pose)
    steps = DIFFERENCE_STEP * torch.eye(POSE_SIZE, device=pose.device)[parameters]
    return [(warp(mask, pose + step) - moved) / DIFFERENCE_STEP for step in steps]


def _shifted(pose: Tensor, move: tuple[float, float]) -> Tensor:
    shifted = pose.clone()
    shifted[SHIFT] += pose.new_tensor(move)
    return shifted


def _descend(unmoved: Match, pose: Tensor, free: list[int]) -> tuple[Tensor, Match]:
    """Gauss-Newton on the `free` parameters, together with the scene's mean spectrum."""
    match = _match_at(unmoved, pose)
    for _ in range(MOST_ITERATIONS):
        # Softness means nothing until the mask has left its own pixels.
        parameters = [*free, SOFTNESS] if pose.any() else free
        change = torch.zeros_like(pose)
        slopes = derivatives(unmoved.operator.mask, pose, parameters)
        change[parameters] = _newton_step(match, slopes)
        change.clamp_(-LONGEST_STEP, LONGEST_STEP)
        change[SOFTNESS].clamp_(-pose[SOFTNESS], 1 - pose[SOFTNESS])
        if change.abs().max() < (CONVERGED if pose.any() else SMALLEST_FIRST_STEP):
            break
        pose, before = pose + change, match.in_place.share
        match = _match_at(unmoved, pose)
        if abs(match.in_place.share - before) < STALLED * before:
            break
    return pose, match


def _match_at(unmoved: Match, pose: Tensor) -> Match:
    if not pose.any():
        return unmoved
    operator = unmoved.operator
    return unmoved.pattern.match(operator.with_mask(warp(operator.mask, pose)))


def _newton_step(match: Match, mask_derivatives: list[Tensor]) -> Tensor:
    """The change of the pose. The spectrum is free too, and is eliminated (a Schur complement)."""
    jacobian = torch.stack([match.with_spectrum(d).flatten() for d in mask_derivatives])
    contrast = match.pattern.contrast.flatten()
    coupling = match.regressors @ jacobian.T
    absorbed = ridge_solve(match.normal, coupling).T
    normal = jacobian @ jacobian.T
    ridge = POSE_RIDGE * normal.diagonal().max() * torch.eye(len(normal), device=normal.device)
    right_side = jacobian @ contrast - absorbed @ (match.regressors @ contrast)
    return ridge_solve(normal - absorbed @ coupling + ridge, right_side)
