"""Reads the dispersion's step off a snapshot.

The snapshot's contrast is regressed on the mask at every whole-pixel offset. The resulting
*profile* of light over offset is a comb, with one tooth for each band.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unprism.calibration.least_squares import RIDGE
from unprism.calibration.pattern import REACH, Match, Pattern, clearly_smaller, detail, is_periodic
from unprism.calibration.pose_search import search_pose
from unprism.optics import Operator

Vector = NDArray[np.float64]

STEPS = (1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 5.0, 6.0, 7.0, 8.0)
# A comb needs this many teeth to be told from a few spectral lines.
FEWEST_BANDS = 4
# The equations grow with the square of the spread.
WIDEST_SPREAD = 1024
# The profile means something if it explains this many times what chance does.
OVER_CHANCE = 2
# A comb fits if it leaves this part of the profile's norm, under a spectrum that is smooth over
# this many bands. A step that is 1.5% off leaves about 0.5.
LARGEST_MISFIT, SPECTRUM_BLUR = 0.3, 0.7
# Continuous light, or a mask that moved by half a pixel, also fills every offset. But it spills
# past the last one: by half of that offset's light in theory, and by about this much behind a
# sharp band-pass filter. Under half of this counts as none.
CONTINUOUS_SPILL = 0.2
# With a step of 1, the last two offsets differ by less than this factor.
EVEN_END = 1.4
# A spectrum is narrow if it fills less than this part of the range. Its lines lie between the
# assumed bands if their comb leaves this much.
NARROW, OFF_THE_COMB = 0.3, 0.45
# Another step must add this part to the share, beyond what its further bands would by chance.
SMALLEST_GAIN = 0.01


@dataclass(frozen=True)
class ShownStep:
    """If it is not `certain`, bands lie on every pixel, but a coarser step may be meant."""

    step: float
    certain: bool = True


@dataclass(frozen=True, eq=False)
class Profile:
    """The light at the offsets from -REACH to spread + REACH."""

    light: Vector
    standard_error: float

    @property
    def spread(self) -> int:
        return len(self.light) - 2 * REACH - 1

    @property
    def is_narrow(self) -> bool:
        lit = self.light.clip(min=0)
        return bool(lit.sum() ** 2 < NARROW * self.spread * (lit**2).sum())

    def misfit(self, step: float) -> float:
        """What the best comb of this step leaves of the profile; 1 if none spans the spread."""
        offsets = step * np.arange(int(self.spread / step) + 1)
        if len(offsets) < FEWEST_BANDS or math.ceil(offsets[-1]) != self.spread:
            return 1.0
        places = np.arange(len(self.light)) - REACH
        smoothing = np.exp(-0.5 * ((places[:, None] - places) / (SPECTRUM_BLUR * step)) ** 2)
        teeth = np.maximum(1 - np.abs(places[:, None] - offsets), 0).sum(1)
        # For each whole-pixel move of the mask, and for both directions.
        moves = range(-REACH, REACH + 1)
        combs = np.stack([np.roll(comb, move) for comb in (teeth, teeth[::-1]) for move in moves])
        fitted = combs * (smoothing @ self.light) / (combs @ smoothing + 1e-30)
        return float(np.linalg.norm(fitted - self.light, axis=1).min() / np.linalg.norm(self.light))

    def ends(self) -> list[str]:
        """At each end of the range, whether light `stops` there, `spills`, or is `unclear`."""
        verdicts = []
        for light in (self.light, self.light[::-1]):
            beyond, last, inner = light[REACH - 1 : REACH + 2]
            if beyond > CONTINUOUS_SPILL / 2 * last:
                verdicts.append("spills" if beyond > 3 * self.standard_error else "unclear")
                continue
            clear = CONTINUOUS_SPILL * last - max(beyond, 0) > self.standard_error
            even = last / EVEN_END < inner < last * EVEN_END
            verdicts.append("stops" if clear and even else "unclear")
        return verdicts


def shown_step(
    pattern: Pattern,
    mask: Tensor,
    axis: int,
    assumed: Operator | None,
    operator_for: Callable[[float], Operator],
    assumed_step: float,
) -> ShownStep | None:
    """The step that the snapshot shows through this (row, col) mask, if not the assumed one."""
    profile = _profile(pattern, mask, axis)
    if profile is None:
        return None
    misfits = {step: profile.misfit(step) for step in STEPS}
    best = min(misfits, key=misfits.__getitem__)
    fits = misfits[best] < LARGEST_MISFIT
    if (fits and best == assumed_step) or is_periodic(mask, axis):
        return None

    def beats_assumed(step: float, clearly: bool) -> bool:
        if assumed is None:
            return True
        return _beats(pattern.match(operator_for(step)), pattern.match(assumed), clearly)

    if fits and best > 1:
        # A finer comb explains as much as this one, with bands that stay dark.
        is_multiple = best % assumed_step == 0
        return ShownStep(best) if is_multiple or beats_assumed(best, clearly=True) else None
    ends = profile.ends()
    if fits and "stops" in ends and "spills" not in ends:
        # If one end is dark, a move by half a pixel towards it could look the same.
        stops_at_both = "unclear" not in ends
        return ShownStep(1.0) if stops_at_both or beats_assumed(1.0, clearly=False) else None
    # A broad spectrum on every offset is what any real prism gives, so it says nothing.
    off_the_comb = assumed is not None and profile.misfit(assumed_step) > OFF_THE_COMB
    if profile.is_narrow and off_the_comb and beats_assumed(1.0, clearly=True):
        return ShownStep(1.0, certain=False)
    return None


def _beats(rival: Match, assumed: Match, clearly: bool) -> bool:
    """Whether the rival explains more, when each may move its mask."""
    (_, rival), (_, assumed) = search_pose(rival), search_pose(assumed)
    further_bands = max(0, len(rival.regressors) - len(assumed.regressors))
    by_chance = 2 * further_bands / rival.pattern.contrast.numel()
    if rival.in_place.share < (1 + SMALLEST_GAIN) * assumed.in_place.share + by_chance:
        return False
    return not clearly or clearly_smaller(
        rival.residual(rival.in_place), assumed.residual(assumed.in_place)
    )


def _profile(pattern: Pattern, mask: Tensor, axis: int) -> Profile | None:
    """None if the snapshot shows too little of the mask."""
    mask_lines, lines = (picture.movedim(axis, -1) for picture in (detail(mask), pattern.contrast))
    # Behind a second disperser the mask is the longer of the two.
    short, long = sorted((mask_lines, lines), key=lambda picture: picture.shape[1])
    spread = long.shape[1] - short.shape[1]
    if len(short) != len(long) or not FEWEST_BANDS - 1 <= spread <= WIDEST_SPREAD:
        return None
    count = spread + 2 * REACH + 1

    # Every regressor is the same picture, moved, so the normal equations are correlations.
    size = len(long) + REACH, long.shape[1] + count
    product = torch.fft.rfft2(long, size) * torch.fft.rfft2(short, size).conj()
    correlation = torch.fft.irfft2(product, size).roll((REACH, REACH), (0, 1))
    projections = correlation[: 2 * REACH + 1, :count].cpu().double().numpy()
    power = torch.fft.rfft(mask_lines, size[1]).abs().square().sum(0)
    autocorrelation = torch.fft.irfft(power, size[1])[:count].cpu().double().numpy()
    autocorrelation *= short.shape[1] / mask_lines.shape[1]
    lags = np.abs(np.arange(count)[:, None] - np.arange(count))
    ridge = (RIDGE * autocorrelation[0] + 1e-30) * np.eye(count)
    inverse = np.linalg.inv(autocorrelation[lags] + ridge)

    # One solution for each whole-pixel move of the mask across the dispersion.
    solutions = projections @ inverse
    explained = (solutions * projections).sum(1)
    best, pixels = explained.argmax(), lines.numel()
    chance = max(pattern.chance(count), count / pixels)
    if explained[best] < OVER_CHANCE * chance * pattern.energy:
        return None
    variance = max(pattern.energy - explained[best], 0) / pixels
    return Profile(solutions[best], math.sqrt(variance * inverse[REACH, REACH]))
