"""Refuses a mask that the snapshot was not taken through, and names the likely cause."""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from unprism.calibration.dispersion_step import shown_step
from unprism.calibration.pattern import REACH, Fit, Match, Pattern, clearly_smaller, detail
from unprism.errors import MismatchError
from unprism.optics import Operator

# In multiples of what chance explains: a mask above the first surely fits, and one below the
# second shows no sign of fitting.
SURELY_FITS, NO_SIGN = 10, 3
# A flipped, turned or inverted mask is named if it explains this many times as much.
RIVAL_ADVANTAGE = 1.5
# A pattern is missing if it explains less than this part of what the light predicts. In a small
# snapshot more than a tiny share may be chance, or may be real, so it must fall shorter still.
MISSING, MISSING_IF_SMALL, TINY_SHARE = 0.5, 0.1, 0.015


def check_mask(match: Match, brightness: Tensor) -> None:
    """`brightness` is the grey level that would give the snapshot, around each detector pixel."""
    fit, chance = match.best_move(), match.pattern.chance(len(match.regressors))
    rivals = [("inverted", match, match.best_move(inverted=True))]
    if fit.share < SURELY_FITS * chance:
        rivals += _reoriented(match)
    how, rival, rival_fit = max(rivals, key=lambda entry: entry[2].share)
    if rival_fit.share > max(RIVAL_ADVANTAGE * fit.share, SURELY_FITS * chance) and clearly_smaller(
        rival.residual(rival_fit), match.residual(fit)
    ):
        raise MismatchError(f"the mask does not fit the snapshot; it does fit when {how}")

    if fit.share >= NO_SIGN * chance:
        return
    missing = MISSING if fit.share < TINY_SHARE else MISSING_IF_SMALL
    if fit.share < missing * _predicted_share(match, brightness):
        raise MismatchError(
            "the mask's pattern is not in the snapshot; it may be another mask or more than "
            f"{REACH} px off, or --optics or --direction may be wrong"
        )


def check_step(pattern: Pattern, operator: Operator, finest: float) -> None:
    """Raise if the snapshot's bands clearly land elsewhere than the operator's."""
    if len(operator.mask) > 1 or not operator.disperses:
        return
    first, last = min(operator.offsets), max(operator.offsets)
    stated = round((last - first) / (len(operator.offsets) - 1), 6)

    def operator_for(step: float) -> Operator:
        spread = operator.detector_shape[operator.axis] - operator.mask.shape[operator.axis]
        offsets = tuple(step * band for band in range(int(spread / step) + 1))
        return replace(operator, offsets=offsets)

    shown = shown_step(pattern, operator.mask[0], operator.axis, operator, operator_for, stated)
    # A step that divides the true one only adds dark bands, which its user may well want.
    if shown and shown.certain and shown.step >= finest and shown.step % stated:
        raise MismatchError(
            f"the mask's pattern repeats every {shown.step:g} px in the snapshot, which is not "
            f"where the bands were said to land; try --step {shown.step:g}"
        )


def _reoriented(match: Match) -> Iterator[tuple[str, Match, Fit]]:
    mask = match.operator.mask
    masks = {
        "flipped top to bottom": mask.flip(1),
        "flipped left to right": mask.flip(2),
        "turned by 180 degrees": mask.flip(1, 2),
    }
    if mask.shape[1] == mask.shape[2]:
        masks["transposed"] = mask.mT
        masks["turned by 90 degrees clockwise"] = mask.rot90(-1, (1, 2))
        masks["turned by 90 degrees anticlockwise"] = mask.rot90(1, (1, 2))
    for how, other in masks.items():
        rival = match.pattern.match(match.operator.with_mask(other))
        yield how, rival, rival.best_move()


def _predicted_share(match: Match, brightness: Tensor) -> float:
    """What the right mask would explain, were the scene grey, which shows a mask least.

    It is small if the scene's own detail or noise drowns the pattern, as with stars, or if the
    bands' patterns cancel, as those of stripes can. Then the pattern's absence says nothing.
    """
    pattern, grey = match.pattern, detail(match.operator.flat_field())
    predicted = brightness * grey * pattern.gain
    explained = float((predicted * grey).sum().square() / (grey.square().sum() + 1e-20))
    return explained / pattern.energy * _share_without_streaks(match, brightness)


def _share_without_streaks(match: Match, brightness: Tensor) -> float:
    """A small spot draws a streak, as bright as a wide scene, which shows little of the mask.

    Light is no streak if it is longer than the spread, or changes from band to band.
    """
    operator, pattern = match.operator, match.pattern
    if not operator.disperses:
        return 1.0
    light = (brightness * operator.flat_field()).clamp(min=0)
    # The lit length of each detector line, averaged with the line's energy as its weight.
    length = light.sum(operator.axis).square().sum() / (light.square().sum() + 1e-20)
    beyond_spread = float(length) / max(operator.offsets) - 1
    step = max(1, round(abs(operator.offsets[1] - operator.offsets[0])))
    change = pattern.contrast - pattern.contrast.roll(step, operator.axis)
    changing = float(change.square().sum()) / (2 * pattern.energy)
    return min(1.0, max(beyond_spread, changing))
