"""One Gauss-Newton step on the mask's pose and the bench's errors, against an estimate."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import torch
from torch import Tensor

from unprism.calibration.alignment import posed_mask
from unprism.calibration.band_range import is_broad_spectrum
from unprism.calibration.dispersion import CONTINUOUS
from unprism.calibration.findings import Calibration
from unprism.calibration.fixed_pattern import with_pattern
from unprism.calibration.least_squares import ridge_solve, solve_within
from unprism.calibration.options import SelfCalibration
from unprism.calibration.photograph import (
    floor_of,
    level_imprint,
    missing_level,
    photographed_blur,
    shows_blur,
)
from unprism.calibration.pose_search import derivatives
from unprism.calibration.pose_trial import confirmed, suggests_move
from unprism.calibration.regression import Regression
from unprism.filters import blur
from unprism.optics import Operator
from unprism.optics.bench import Bench
from unprism.optics.warp import BLUR_ACROSS, BLUR_DOWN, DOWN, POSE_SIZE, RIGHT, SOFTNESS

# The round after which errors that the survey did not see are tested against the estimate.
TEST_ROUND = 1
# A stronger prior leaves spectra so flat that they would pass for a sharper lens.
FLATTENS_SPECTRA = 0.11
# The estimate has already absorbed part of the mask's error, so each step falls short.
OVERSHOOT, LONGEST_STEP = 1.5, 0.3
# Past these, warp's three-tap filters ring or change sign. Other parameters are free.
POSE_BOUNDS = {SOFTNESS: (-0.5, 1.0), BLUR_DOWN: (-0.5, 0.7), BLUR_ACROSS: (-0.5, 0.7)}
# A scene's texture would draw these away from zero round by round, so less than this is none.
POSE_SMALLEST = {SOFTNESS: 0.1, BLUR_DOWN: 0.025, BLUR_ACROSS: 0.025}
# At half a pixel, blur looks much like softness. This ridge on the blur leaves it to softness.
BLUR_RIDGE = 0.01
DIFFERENCE_STEP = 0.03
# Neighbouring pixels err together, so a new error must stand this many plain standard errors out.
CLEAR = 8.0


@dataclass(frozen=True)
class _Limits:
    """An error under `smallest` costs next to nothing, and is taken to be absent."""

    smallest: float
    lowest: float = -math.inf
    highest: float = math.inf


LIMITS = {
    "stretch": _Limits(0.06),
    "bow": _Limits(0.05),
    "tilt": _Limits(0.1),
    "between": _Limits(0.15, 0, 1),
    "defocus_first": _Limits(0.15, 0, 6),
    "defocus_middle": _Limits(0.15, 0, 6),
    "defocus_last": _Limits(0.15, 0, 6),
    "clipping": _Limits(0.0, 0, 1),
}
DEFOCUS = [name for name in LIMITS if name.startswith("defocus")]
# A level is believed at this many standard errors, since the photograph has suggested it.
LEVEL_CLEAR = 1.5
# An early estimate hides most of a level, so this share of the photograph's floor stands for all.
SHOWN_LEVEL = 0.25
# An imprint of this many standard errors takes out the whole floor too. One of the other sign
# shows that a part of the floor is the mask's own, and then only this share of the level is kept.
IMPRINT_CLEAR, RETREAT = 2.0, 0.6


def refined(
    nominal: Operator,
    y: Tensor,
    x: Tensor,
    used: Tensor,
    whiten: Callable[[Tensor], Tensor],
    found: Calibration,
    options: SelfCalibration,
    index: int,
    strength: float,
) -> Calibration:
    """After round `index`, whose prior had this `strength`.

    `nominal` has the mask's photograph, and y has no dark level.
    """
    pose, bench, testing = found.pose, found.bench, index == TEST_ROUND
    options = replace(options, bench=options.bench and len(nominal.mask) == 1 and nominal.disperses)
    operator = bench.dispersed(nominal.with_mask(posed_mask(nominal.mask, pose, bench)))
    if options.bench and index >= TEST_ROUND:
        bench = _with_photograph_errors(nominal.mask, operator, y, x, used, bench, testing)
    if options.bench:
        bench = with_pattern(bench, operator, x)
    # Without a spread on the detector, the estimate's own spectral error would pass for a shift.
    on_trial = testing and nominal.disperses and (options.align or options.bench)
    if bench.blur == found.bench.blur and (on_trial or pose.any() or _free(pose, bench)):
        regression = Regression(operator, y, x, used, whiten)
        free = _free(pose, bench) if options.bench else []
        if strength > FLATTENS_SPECTRA:
            free = [name for name in free if name not in DEFOCUS]
        pose, bench = _gauss_newton(nominal, y, pose, bench, free, regression, options, on_trial)
    return replace(found, pose=pose, bench=bench)


def _with_photograph_errors(
    photograph: Tensor,
    operator: Operator,
    y: Tensor,
    x: Tensor,
    used: Tensor,
    bench: Bench,
    testing: bool,
) -> Bench:
    variance = bench.blur or photographed_blur(photograph)
    # An early estimate may be too rough to show a blur, so it is tested in every round.
    if variance != bench.blur and (
        bench.between == 1 or shows_blur(operator, y, x, used, variance, testing)
    ):
        bench = replace(bench, blur=variance)
    # A blur lifts the darkest pixels too, whether or not the snapshot has it.
    floor = floor_of(Bench(blur=variance).mask(photograph))
    if not floor:
        return bench
    if testing:
        level, error = missing_level(operator, y, x, used)
        if level > LEVEL_CLEAR * error:
            return replace(bench, mask_level=floor if level > SHOWN_LEVEL * floor else level)
    # Narrow lines, like the first estimate of any scene, carry an imprint of their own.
    elif is_broad_spectrum(x.mean((1, 2))):
        imprint = level_imprint(operator.mask, x)
        if abs(imprint) > IMPRINT_CLEAR:
            return replace(bench, mask_level=floor if imprint > 0 else RETREAT * bench.mask_level)
    return bench


def _gauss_newton(
    nominal: Operator,
    y: Tensor,
    pose: Tensor,
    bench: Bench,
    free: list[str],
    regression: Regression,
    options: SelfCalibration,
    testing: bool,
) -> tuple[Tensor, Bench]:
    on_trial = ["tilt"] if options.bench and testing and "tilt" not in free else []
    changes = (_change_of_y(name, nominal, pose, bench, regression) for name in free + on_trial)
    by_bench = regression.regressors(changes)

    moves, by_pose = bool(pose.any()), regression.regressors([])
    if moves or (options.align and testing):
        slopes = derivatives(bench.mask(nominal.mask), pose, list(range(POSE_SIZE)))
        by_pose = regression.regressors(map(regression.through, slopes))
        if not (moves or suggests_move(regression, by_pose, by_bench)):
            by_pose = by_pose[:0]

    jacobian = torch.cat([by_bench, by_pose])
    if not len(jacobian):
        return pose, bench
    normal, projection = jacobian @ jacobian.T, jacobian @ regression.target
    names = free + on_trial
    step = _step(normal, projection, names, nominal, pose[: len(by_pose)], bench)
    noise = regression.target.square().mean().sqrt()
    errors = noise * ridge_solve(normal, torch.eye(len(normal)).to(normal)).diagonal().sqrt()
    values = asdict(bench)
    for name, change, error in zip(names, step.tolist(), errors.tolist(), strict=False):
        if name in free or abs(change) > CLEAR * error:
            values[name] += change
    if len(by_pose):
        pose_step = step[len(names) :]
        pose = pose + pose_step if moves else confirmed(regression, y, pose_step)
    return pose, _without_small(Bench(**values))


def _free(pose: Tensor, bench: Bench) -> list[str]:
    """The errors that have been found, and those that come with them."""
    found = {name for name, value in asdict(bench).items() if value}
    if found & set(DEFOCUS):
        found |= set(DEFOCUS)
    # Continuous light has no comb, so only its ends place the bands. And its prism is a real one,
    # whose tilt would pass for a move of the mask in some scenes if it had to prove itself.
    if bench.between == 1:
        found = found - {"between", "bow"} | {"stretch", "tilt"}
    if pose.any():
        found.add("clipping")
    return [name for name in LIMITS if name in found]


def _change_of_y(
    name: str, nominal: Operator, pose: Tensor, bench: Bench, regression: Regression
) -> Tensor:
    """The derivative of Hx by one error, without the part that a change of x would mimic."""
    operator, x = regression.operator, regression.smooth
    if name == "clipping":
        low, high = (posed_mask(nominal.mask, pose, replace(bench, clipping=c)) for c in (0, 1))
        return regression.through(high - low)
    value, limits = getattr(bench, name), LIMITS[name]
    ends = max(value - DIFFERENCE_STEP, limits.lowest), min(value + DIFFERENCE_STEP, limits.highest)
    pattern = nominal.with_mask(operator.mask - blur(operator.mask, 2.0))
    low, high = (replace(bench, **{name: end}).dispersed(pattern).forward(x) for end in ends)
    return (high - low) / (ends[1] - ends[0])


def _step(
    normal: Tensor,
    projection: Tensor,
    names: list[str],
    nominal: Operator,
    pose: Tensor,
    bench: Bench,
) -> Tensor:
    """Of the named errors, and then of the pose, which is empty if it is to stay."""
    bounds = [(LIMITS[name].lowest, LIMITS[name].highest) for name in names]
    bounds += [POSE_BOUNDS.get(index, (-math.inf, math.inf)) for index in range(len(pose))]
    values = torch.cat([pose.new_tensor([getattr(bench, name) for name in names]), pose])
    lowest, highest = pose.new_tensor(bounds).view(-1, 2).T
    ridge = torch.zeros_like(values)
    if len(pose):
        # Sharpening along the dispersion trades against flatter spectra, and would run away.
        lowest[len(names) + (BLUR_ACROSS if nominal.axis == -1 else BLUR_DOWN)] = 0
        along = RIGHT if nominal.axis == -1 else DOWN
        if bench.between == 1:  # an estimate of continuous light only follows such a move
            lowest[len(names) + along] = highest[len(names) + along] = pose[along]
        blurs = [len(names) + BLUR_DOWN, len(names) + BLUR_ACROSS]
        if any(getattr(bench, name) for name in DEFOCUS):  # which would only trade against it
            lowest[blurs] = highest[blurs] = 0
        ridge[blurs] = BLUR_RIDGE * normal.diagonal()[blurs]

    def solved(lowest: Tensor, highest: Tensor) -> Tensor:
        room = [(bound - values).clamp(-LONGEST_STEP, LONGEST_STEP) for bound in (lowest, highest)]
        return solve_within(normal + ridge.diag(), OVERSHOOT * projection - ridge * values, *room)

    smallest = [0.0] * len(names) + [POSE_SMALLEST.get(index, 0.0) for index in range(len(pose))]
    for _ in POSE_SMALLEST:  # without one of them, another may become small
        small = (values + solved(lowest, highest)).abs() < pose.new_tensor(smallest)
        lowest[small] = highest[small] = 0
    return solved(lowest, highest)


def _without_small(bench: Bench) -> Bench:
    values = asdict(bench)
    small = {name for name, limits in LIMITS.items() if abs(values[name]) < limits.smallest}
    if not small >= set(DEFOCUS):
        small -= set(DEFOCUS)
    if bench.between > CONTINUOUS:
        values["between"] = 1.0
    return Bench(**(values | dict.fromkeys(small, 0.0)))
