"""Looks for the mask's pattern in a snapshot, before any cube is known.

Where a scene is smooth, the snapshot's fine detail is the mask's, once for each band. So that
detail is regressed on the mask's, with one spectrum for the whole scene. A fit's *share* is the
part of the detail's sum of squares that it explains.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.calibration.least_squares import solve_nonnegative
from unprism.filters import blur, weighted_blur
from unprism.optics import Operator

# Whole-pixel moves of the mask are sought this far each way.
REACH = 3
MOVES = list(product(range(-REACH, REACH + 1), repeat=2))
# Fine detail is what a Gaussian blur of this many pixels removes.
DETAIL_BLUR = 1.0
# Detail is divided by its local rms, so that a few strong edges do not outvote smooth regions.
# The floor, a share of the typical power, keeps empty regions from being amplified.
POWER_BLUR, POWER_FLOOR = 3.0, 0.05
# Moves nearly tie if they differ by a period of the mask, or by one dispersion step, which only
# relabels the bands. So that the smaller one wins, each pixel of a move costs this part of its
# share, and as much as this many regressors would explain by chance.
MOVE_COST, MOVE_COST_IN_REGRESSORS = 0.001, 5
# More bands than this are looked at in groups, which keeps the cost linear in the bands.
MOST_GROUPS = 64
# Neighbouring pixels err together, so evidence is counted in square blocks of this side. It is
# clear when its mean over the blocks is this many standard errors above zero.
BLOCK_SIDE, CLEAR_STANDARD_ERRORS = 8, 4.0
# A shorter lag would find the width of a blurred mask's cells. Multiples find a short period.
SHORTEST_PERIOD, LONGEST_PERIOD, PERIODIC_CORRELATION = 4, 32, 0.7


def detail(images: Tensor) -> Tensor:
    return images - blur(images, DETAIL_BLUR)


def evening_gain(fine: Tensor) -> Tensor:
    """One over the local rms of fine detail."""
    power = blur(fine.square(), POWER_BLUR)
    return (power + POWER_FLOOR * power.mean() + 1e-20).rsqrt()


def has_pattern(mask: Tensor) -> bool:
    return bool(detail(mask).abs().max() > 1e-4 * mask.max())


def is_periodic(mask: Tensor, axis: int) -> bool:
    """Whether a (row, col) mask repeats along the dispersion, within a few dozen pixels."""
    lines = detail(mask).movedim(axis, -1)
    length = lines.shape[1]
    lags = torch.arange(min(LONGEST_PERIOD, length // 2) + 1, device=mask.device)
    padded = length + len(lags)
    power = torch.fft.rfft(lines, padded).abs().square().sum(0)
    covariance = torch.fft.irfft(power, padded)[lags] / (length - lags)
    return bool((covariance[SHORTEST_PERIOD:] > PERIODIC_CORRELATION * covariance[0]).any())


def clearly_positive(evidence: Tensor, standard_errors: float = CLEAR_STANDARD_ERRORS) -> bool:
    """Whether a picture's sum is above zero by more than a few accidents could make it.

    This is a t-test over blocks. A scene of a few spots gives few blocks a vote.
    """
    blocks = F.avg_pool2d(evidence[None], BLOCK_SIDE, ceil_mode=True, divisor_override=1)
    return bool(blocks.sum() > standard_errors * (blocks - blocks.mean()).norm())


def clearly_smaller(residual: Tensor, other: Tensor) -> bool:
    return clearly_positive(other.square() - residual.square())


class Pattern:
    """A snapshot's fine detail, evened out to a `contrast` of about one wherever there is any."""

    def __init__(self, y: Tensor, valid: Tensor) -> None:
        weights = valid.float()
        fine = (y - weighted_blur(y, weights, DETAIL_BLUR)) * weights
        self.gain = weights * evening_gain(fine)
        self.contrast = fine * self.gain
        self.energy = float(self.contrast.square().sum()) + 1e-20

    @cached_property
    def moved_contrasts(self) -> Tensor:
        """(move, pixel). Moving the snapshot against the mask costs a picture, not a cube."""
        pictures = [self.contrast.roll((-down, -right), (0, 1)) for down, right in MOVES]
        return torch.stack(pictures).flatten(1)

    def match(self, operator: Operator) -> "Match":
        regressors = operator.with_mask(detail(operator.mask)).flat_fields(MOST_GROUPS).flatten(1)
        return Match(self, operator, regressors, regressors @ regressors.T)

    def chance(self, regressors: int) -> float:
        """About the share that the best of a few dozen unrelated masks explains."""
        return (30 + 3 * min(regressors, MOST_GROUPS)) / self.contrast.numel()


@dataclass(frozen=True)
class Fit:
    move: tuple[int, int]  # of the mask, in whole pixels down and right
    spectrum: Tensor  # one number for each group of bands; light is never negative
    share: float


@dataclass(frozen=True, eq=False)
class Match:
    """The regression of a snapshot's contrast on one camera's mask."""

    pattern: Pattern
    operator: Operator
    regressors: Tensor  # (group of bands, pixel): what each group adds to the snapshot's detail
    normal: Tensor

    @cached_property
    def in_place(self) -> Fit:
        projection = self.regressors @ self.pattern.contrast.flatten()
        spectrum, explained = solve_nonnegative(self.normal, projection[:, None])
        return Fit((0, 0), spectrum[:, 0], float(explained) / self.pattern.energy)

    @cached_property
    def _moved_projections(self) -> Tensor:
        return self.regressors @ self.pattern.moved_contrasts.T

    @cached_property
    def _moved_fits(self) -> tuple[Tensor, Tensor]:
        return solve_nonnegative(self.normal, self._moved_projections)

    def share_at(self, move: tuple[int, int]) -> float:
        return float(self._moved_fits[1][MOVES.index(move)]) / self.pattern.energy

    def best_move(
        self, already: Tensor | float = 0.0, inverted: bool = False, cost: float = MOVE_COST
    ) -> Fit:
        """The whole-pixel move that explains most, for a mask that has `already` moved so far."""
        sign = -1 if inverted else 1
        spectra, explained = self._moved_fits
        if inverted:
            spectra, explained = solve_nonnegative(self.normal, -self._moved_projections)
        shares = explained / self.pattern.energy
        cost_a_pixel = cost * shares + MOVE_COST_IN_REGRESSORS / self.pattern.contrast.numel()
        distances = (shares.new_tensor(MOVES) + already).abs().sum(1)
        best = int((shares - cost_a_pixel * distances).argmax())
        down, right = MOVES[best]
        return Fit((down, right), sign * spectra[:, best], float(shares[best]))

    def residual(self, fit: Fit) -> Tensor:
        explained = (fit.spectrum @ self.regressors).view_as(self.pattern.contrast)
        return self.pattern.contrast - explained.roll(fit.move, (0, 1))

    def with_spectrum(self, mask: Tensor) -> Tensor:
        """The detail that another mask would give under the spectrum that fits this one."""
        spectrum, bands = self.in_place.spectrum, self.operator.cube_shape[0]
        group_of_band = torch.arange(bands, device=mask.device) * len(spectrum) // bands
        cube = spectrum[group_of_band, None, None].expand(self.operator.cube_shape)
        return replace(self.operator, mask=detail(mask)).forward(cube)
