"""Fits the prism to a light profile: the bands that are lit, their step, bow, tilt and blur."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from unprism.calibration.band_range import band_offsets, is_broad, lit_ends
from unprism.calibration.least_squares import solve_within
from unprism.calibration.light_profile import SIDE, LightProfile
from unprism.calibration.pattern import REACH
from unprism.optics import Operator
from unprism.optics.bench import Bench
from unprism.optics.smear import gaussian, split
from unprism.optics.warp import shift_matrix

# The step may be off by this share, and the bow may be this many pixels.
LARGEST_STRETCH, LARGEST_BOW = 0.07, 1.8
# Where the profile cannot tell, a step that is off by this share is as likely as another count.
STRETCH_OF_ONE_COUNT = 0.034
# The search's grid, in pixels. The fit that follows finds its way from half of that.
END_GRID, BOW_GRID = 0.25, 0.3
# Half a step of that grid leaves up to this share of a comb's profile unexplained.
GRID_LOSS = 0.08
# χ² that another band count must gain, and that an error must reach to be believed.
COUNT_COST, BELIEVED = 6.0, 25.0
# The same for a move in continuous light. A real lens, which the model only nears, mimics up to 40.
BELIEVED_MOVE = 100.0
# Smaller errors than these cost under 0.1 dB, and a scene's own detail can mimic them.
SMALLEST = {
    "stretch": 0.12,
    "bow": 0.08,
    "tilt": 0.13,
    "between": 0.2,
    "defocus": 0.2,
    "move": 0.1,
}
# The mask's own move is fitted too, so that it is not taken for an error of the prism.
GROUPS = {
    "move": ("along", "across", "softness"),
    "stretch": ("stretch",),
    "bow": ("bow",),
    "tilt": ("tilt",),
    "between": ("between",),
    "defocus": ("defocus_first", "defocus_middle", "defocus_last"),
}
BOUNDS = {"softness": (0, 1), "between": (0, 1)} | dict.fromkeys(GROUPS["defocus"], (0, 6))
# Above this the comb is gone, and what is left of it is noise.
CONTINUOUS = 0.8
# A blur of this variance hides the comb too. A lens that has one also passes continuous light.
HIDES_COMB = 0.45
DIFFERENCE_STEP, LONGEST_STEP, CONVERGED, MOST_ITERATIONS = 0.03, 0.5, 0.015, 8
# The mean spectrum is taken to change by at least this share of its level from band to band.
LEAST_ROUGHNESS = 0.05
# In units of what chance would leave. A smaller residual is no reason to trust the model more.
LEAST_VARIANCE = 0.1
Parameters = dict[str, float]


@dataclass(frozen=True)
class Prism:
    """Band k of `count` lands at `origin` + the nominal offset k, but for the bench's errors."""

    origin: int
    fraction: float  # of a pixel, by which the mask has moved on from there
    count: int
    bench: Bench
    sees_an_end: bool  # of the spectrum; without one the count is the nominal one


@dataclass(frozen=True)
class _Guess:
    origin: int
    count: int
    parameters: Parameters
    line: int = 0  # of the first band, from the profile's middle line


@dataclass(frozen=True, eq=False)
class _Fit:
    guess: _Guess
    residual: Tensor
    prior_cost: float

    def cost(self, variance: float) -> float:
        """As a χ². Fits compare only under one variance."""
        return float(self.residual.square().sum()) / variance + self.prior_cost


def fit_prism(profile: LightProfile, nominal: Operator) -> Prism | None:
    """None if the spectrum is too narrow."""
    relative = [abs(offset - nominal.offsets[0]) for offset in nominal.offsets]
    if not is_broad(profile, relative[-1], nominal.step):
        return None
    fitter = _Fitter(profile, relative)
    fits = [fitter.fitted(guess) for guess in fitter.guesses()]
    variance = min(_variance(fit.residual) for fit in fits)
    best = min(fits, key=lambda fit: fit.cost(variance))
    guess = best.guess
    if continuous := _is_continuous(guess.parameters):
        guess = fitter.starting_in_place(best, variance)
    errors: Parameters = {}
    for group, names in GROUPS.items():
        values = {name: guess.parameters.get(name, 0.0) for name in names}
        if group != "move" and max(map(abs, values.values())) >= SMALLEST[group]:
            errors |= values
    count, bench = guess.count, Bench(**errors)
    if continuous and fitter.ends == (None, None):
        bench = replace(bench, between=1.0, bow=0.0, stretch=0.0)
    elif continuous:
        # Without a comb only the ends show, so the bands between them are the likeliest ones.
        span = band_offsets(relative, count)[-1] + bench.stretch
        stretches = {
            n: span - band_offsets(relative, n)[-1] for n in range(max(count - 2, 2), count + 3)
        }
        count = min(stretches, key=lambda n: float(fitter.prior_cost(n, stretches[n])))
        bench = replace(bench, between=1.0, bow=0.0, stretch=stretches[count])
    along = guess.parameters.get("along", 0.0)
    origin, sees_an_end = guess.origin + round(along), fitter.ends != (None, None)
    return Prism(origin, along - round(along), count, bench, sees_an_end)


def _is_continuous(parameters: Parameters) -> bool:
    between, defocus = (parameters.get(name, 0.0) for name in ("between", "defocus_middle"))
    return between > CONTINUOUS or defocus > HIDES_COMB


@dataclass(frozen=True, eq=False)
class _Fitter:
    profile: LightProfile
    nominal: list[float]  # each band's distance from the first

    @property
    def step(self) -> float:
        return self.nominal[-1] / (len(self.nominal) - 1)

    @cached_property
    def ends(self) -> tuple[float | None, float | None]:
        return lit_ends(self.profile, self.nominal[-1], self.step)

    @cached_property
    def smoothness(self) -> float:
        """The weight of the spectrum's differences: one over the size that they have here."""
        width = max(1, round(self.step))
        bands = self.profile.along.unfold(0, width, width).sum(1)
        level = bands.square().sum() / bands.abs().sum()
        changes = bands.diff().abs().sort().values[:-2]  # without the range's two ends
        return 1 / float(max(changes.square().mean().sqrt(), LEAST_ROUGHNESS * level))

    def misfit(self, bands: Tensor, target: Tensor) -> Tensor:
        """What whitened (..., value, band) columns leave of a target, with a smooth spectrum."""
        differences = self.smoothness * torch.eye(bands.shape[-1]).to(bands).diff(dim=0)
        normal = bands.mT @ bands + differences.T @ differences + 1e-6 * self.smoothness**2
        spectrum = torch.linalg.solve(normal, bands.mT @ target[:, None])
        return torch.cat([target[:, None] - bands @ spectrum, differences @ spectrum], -2)[..., 0]

    def prior_cost(self, count: int, stretch: Tensor | float) -> Tensor | float:
        share = stretch / band_offsets(self.nominal, count)[-1]
        return COUNT_COST * ((count != len(self.nominal)) + (share / STRETCH_OF_ONE_COUNT) ** 2)

    def guesses(self) -> list[_Guess]:
        """The best combs and continuous spectra on a grid, as far as they come near the best."""
        span, (first, last) = self.nominal[-1], self.ends
        # Each end may be where it should be, or where it shows, or have moved with the mask.
        starts = _grid([0, _moved((last or span) - span) if first is None else first], 1, 0.5)
        ends = _grid([span, span + _moved(first or 0)], REACH, END_GRID)
        if last is not None:
            ends = torch.cat([_grid([span, last], 1.25, END_GRID), torch.tensor([last])])
        bows = BOW_GRID * torch.arange(
            -round(LARGEST_BOW / BOW_GRID), round(LARGEST_BOW / BOW_GRID) + 1
        )
        combs = self._best_on_grid(torch.cartesian_prod(starts, ends, bows), 0.0)
        flat = self._best_on_grid(torch.cartesian_prod(starts, ends, torch.zeros(1)), 1.0)
        best = min((cost for _, cost in combs + flat), default=math.inf)
        # The grid misses a sharp comb by enough to lose to a wrong one that lies on it.
        whole = float((self.profile.along_whitener @ self.profile.along).square().sum())
        near = best + 4 * BELIEVED + GRID_LOSS * whole
        likely = [guess for guess, cost in combs + flat if cost < near]
        return likely or [_Guess(0, len(self.nominal), {})]

    def _best_on_grid(self, grid: Tensor, between: float) -> list[tuple[_Guess, float]]:
        """The best of all, and the best that has the nominal count."""
        profile, nominal_count, found = self.profile, len(self.nominal), []
        whitener = profile.along_whitener.float()
        target, places = whitener @ profile.along.float(), profile.places.float()
        counts = {nominal_count}
        if self.ends != (None, None):
            first, last = self.ends
            likely = round(((last or self.nominal[-1]) - (first or 0)) / self.step) + 1
            counts |= set(range(max(likely - 2, 2), likely + 3))
        for count in sorted(counts):
            offsets = torch.tensor(band_offsets(self.nominal, count), dtype=torch.float32)
            stretch = grid[:, 1] - grid[:, 0] - offsets[-1]
            possible = stretch.abs() <= LARGEST_STRETCH * offsets[-1]
            if not possible.any():
                continue
            (start, _, bow), stretch = grid[possible].T, stretch[possible]
            share = offsets / offsets[-1]
            at = start[:, None] + offsets + stretch[:, None] * share
            at = at + bow[:, None] * 4 * share * (1 - share)
            width = max(self.step * between, 1.0)
            teeth = (1 - (places[:, None] - at[:, None]).abs() / width).clamp(min=0) / width
            costs = self.misfit(whitener @ teeth, target).square().sum(1)
            costs = costs + self.prior_cost(count, stretch) + COUNT_COST * (start % 1 > 0)
            # Each error must earn its place, or one could make up for another where light is faint.
            costs = costs + BELIEVED * ((bow != 0).float() + (stretch != 0))
            costs = costs + BELIEVED * (count != nominal_count and not between)
            best = int(costs.argmin())
            parameters = {
                "along": float(start[best] % 1),
                "stretch": float(stretch[best]),
                "bow": float(bow[best]),
                "between": between,
            }
            found.append((_Guess(math.floor(start[best]), count, parameters), float(costs[best])))
        found.sort(key=lambda entry: entry[1])
        return found[:1] + [entry for entry in found[1:] if entry[0].count == nominal_count]

    def residual(self, guess: _Guess) -> Tensor:
        profile, values = self.profile, guess.parameters
        along, across, softness = (values.get(name, 0.0) for name in GROUPS["move"])
        bench = Bench(**{name: values[name] for name in values if name not in GROUPS["move"]})
        offsets = band_offsets(self.nominal, guess.count)
        operator = bench.dispersed(Operator(torch.empty(1, 1, 1), offsets))
        start = guess.origin - operator.canvas_margins[0] - round(float(profile.places[0]))
        places, lines = len(profile.places), len(profile.lines)
        on_places, on_lines = np.zeros((places, guess.count)), np.zeros((lines, guess.count))
        for band, taps in enumerate(operator.taps):
            for offset, share in taps:
                if 0 <= start + offset < places:
                    on_places[start + offset, band] = share
            smear = operator.smear
            for move, share in split(smear.lateral[band] if smear else 0).items():
                for shift, tap in gaussian(smear.blur[band] if smear else 0).items():
                    if abs(guess.line + move + shift) <= SIDE:
                        on_lines[SIDE + guess.line + move + shift, band] += share * tap
        moved_places = shift_matrix(places, along, softness) @ torch.from_numpy(on_places)
        moved_lines = shift_matrix(lines, across, softness) @ torch.from_numpy(on_lines)
        bands = (moved_lines[:, None] * moved_places).flatten(0, 1)
        return self.misfit(profile.whitener @ bands, profile.whitened_light)

    def fitted(self, guess: _Guess) -> _Fit:
        """With only the errors that the profile bears out."""
        first, last = self.profile.lateral_ends(
            guess.origin, band_offsets(self.nominal, guess.count)[-1]
        )
        lateral = {"across": first - round(first), "tilt": last - first}
        guess = replace(guess, line=round(first), parameters=guess.parameters | lateral)
        guess, jacobian, residual = self._descended(guess, _names(list(GROUPS)))
        groups = _believed(guess.parameters, jacobian.T @ jacobian / _variance(residual))
        kept = {name: guess.parameters[name] for name in _names(groups)}
        if "move" not in groups:
            along, across = (round(guess.parameters[name]) for name in ("along", "across"))
            guess = replace(guess, origin=guess.origin + along, line=guess.line + across)
        guess, _, residual = self._descended(replace(guess, parameters=kept), list(kept))
        cost = float(self.prior_cost(guess.count, guess.parameters.get("stretch", 0.0)))
        # Steps of 2.04 and 1.96 px make the same comb but for its last tooth.
        cost += BELIEVED * (guess.count != len(self.nominal))
        # Half a pixel's move also flattens the comb, but any real prism gives continuous light.
        cost += COUNT_COST * (len(set(groups) - {"between"}) + ("move" in groups))
        return _Fit(guess, residual, cost)

    def starting_in_place(self, fit: _Fit, variance: float) -> _Guess:
        """The fit with its first band where it should be, unless that is clearly worse.

        In continuous light only the spectrum's first end shows a move along the dispersion. Where
        it is faint, as blue ends are, each scene would give the same camera another move and step.
        """
        parameters = dict(fit.guess.parameters)
        move = fit.guess.origin + parameters.pop("along", 0.0)
        if not 0 < abs(move) < self.step:
            return fit.guess
        parameters["stretch"] = parameters.get("stretch", 0.0) + move
        guess = replace(fit.guess, origin=0, parameters=parameters)
        guess, _, residual = self._descended(guess, list(parameters))
        loss = float(residual.square().sum() - fit.residual.square().sum()) / variance
        return guess if loss < BELIEVED_MOVE else fit.guess

    def _descended(self, guess: _Guess, names: list[str]) -> tuple[_Guess, Tensor, Tensor]:
        """Gauss-Newton. It also returns the last Jacobian and residual."""
        values = torch.tensor([guess.parameters.get(name, 0.0) for name in names]).double()
        bounds = [BOUNDS.get(name, (-math.inf, math.inf)) for name in names]
        lowest, highest = torch.tensor(bounds).double().view(-1, 2).T

        def at(values: Tensor) -> _Guess:
            return replace(guess, parameters=dict(zip(names, values.tolist(), strict=True)))

        residual = self.residual(at(values))
        jacobian = residual.new_zeros(len(residual), 0)
        for _ in range(MOST_ITERATIONS if names else 0):
            steps = DIFFERENCE_STEP * torch.where(values < highest, 1.0, -1.0)
            columns = [residual - self.residual(at(values + step)) for step in steps.diag()]
            jacobian = torch.stack(columns, 1) / steps
            # The ridge keeps still what the profile says nothing about.
            normal = jacobian.T @ jacobian + torch.eye(len(names)) / LONGEST_STEP**2
            room = [
                (bound - values).clamp(-LONGEST_STEP, LONGEST_STEP) for bound in (lowest, highest)
            ]
            change = solve_within(normal, jacobian.T @ residual, *room)
            for tried in (change, change / 3):
                trial = self.residual(at(values + tried))
                if gain := max(float(residual.square().sum() - trial.square().sum()), 0):
                    values, residual = values + tried, trial
                    break
            if gain < COUNT_COST / 3 or change.abs().max() < CONVERGED:
                break
        return at(values), jacobian, residual


def _variance(residual: Tensor) -> float:
    return max(float(residual.square().mean()), LEAST_VARIANCE)


def _moved(distance: float) -> float:
    return distance if abs(distance) < REACH + 0.5 else 0


def _grid(centres: list[float], reach: float, spacing: float) -> Tensor:
    around = torch.arange(-reach, reach + spacing / 2, spacing)
    return torch.cat([around + round(centre) for centre in centres]).unique()


def _names(groups: list[str]) -> list[str]:
    return [name for group in groups for name in GROUPS[group]]


def _believed(parameters: Parameters, precision: Tensor) -> list[str]:
    """Wald tests: the weakest group is set to zero, and the others follow, until all pass."""
    groups, names = list(GROUPS), _names(list(GROUPS))
    values = torch.tensor([parameters[name] for name in names]).double()
    for name in ("along", "across"):
        values[names.index(name)] -= round(parameters[name])
    values[names.index("softness")] = 0
    covariance = torch.linalg.inv(precision + torch.eye(len(names)) / LARGEST_BOW**2)
    while groups:
        scores = {}
        for group in groups:
            index = [names.index(name) for name in GROUPS[group]]
            pull = torch.linalg.solve(covariance[index][:, index], values[index])
            size = float(values[index].abs().max()) / SMALLEST[group]
            scores[group] = min(float(pull @ values[index]) / BELIEVED, size**2)
        weakest = min(scores, key=scores.__getitem__)
        if scores[weakest] >= 1:
            break
        index = [names.index(name) for name in GROUPS[weakest]]
        gain = torch.linalg.solve(covariance[index][:, index], covariance[index]).T
        values, covariance = values - gain @ values[index], covariance - gain @ covariance[index]
        groups.remove(weakest)
    return groups
