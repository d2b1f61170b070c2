"""Fits the constants of uncertainty/model.py and of `region_std`, and prints them.

Give it only scenes that are not kept apart for reporting. Each is solved with each preset, clean,
at 30 dB, and in a few of the other conditions in turn.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from bars_cases import CONDITIONS, Case, parser, region_errors, solved
from common import header, row
from scipy.optimize import curve_fit
from torch import Tensor

from unprism.spectra import DEVIATIONS_IN_90_PERCENT
from unprism.uncertainty import model

ALWAYS = ("clean", "30dB")
OTHERS = [name for name in CONDITIONS if name not in (*ALWAYS, "video")]
SAMPLES_A_CASE, FISHER_STEPS = 3000, 12
# An error counts as at most this many times its bar, or a few glints would decide the fit.
LARGEST_RATIO = 12
REGION_SIDES = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
GOLDEN = 0.618  # steps of this share spread the strips evenly over the scenes


def cases() -> Iterator[tuple[str, str, str, Case]]:
    jobs = []
    for index, scene in enumerate(options.scenes):
        jobs += [(scene, preset, name) for preset in options.presets for name in ALWAYS]
        for turn, preset in enumerate(options.presets):
            first = options.others * (index + 2 * turn)
            jobs += [
                (scene, preset, OTHERS[(first + k) % len(OTHERS)]) for k in range(options.others)
            ]
    for number, (scene, preset, name) in enumerate(jobs):
        place = 0.15 + 0.7 * (number * GOLDEN % 1)
        yield scene.stem, preset, name, solved(scene, preset, name, options, place)


def samples(case: Case, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Some values' log features, with a last column of ones, and their errors over the level."""
    error = case.error.abs() / model.level(case.evidence.replica_error)
    chosen = torch.randint(error.numel(), (SAMPLES_A_CASE,), generator=random)
    columns = [values for _, values in model.log_features(case.evidence)] + [torch.ones(())]
    features = torch.stack([values.expand_as(error).flatten()[chosen] for values in columns], 1)
    return features.double(), error.flatten()[chosen].double()


def fit(features: Tensor, errors: Tensor) -> Tensor:
    """The exponents of most likelihood for Laplace errors, then the log factor that covers 90%."""
    inverse = torch.linalg.pinv(features)
    weights = inverse @ (errors + 1e-4).log()
    for _ in range(FISHER_STEPS):
        weights += inverse @ ((errors / (features @ weights).exp()).clamp(max=LARGEST_RATIO) - 1)
    ratios = errors / (features @ weights).exp()
    weights[-1] += (ratios.quantile(0.9) / DEVIATIONS_IN_90_PERCENT).log()
    return weights


def fit_on(chosen: list[tuple[Tensor, Tensor]]) -> Tensor:
    return fit(*map(torch.cat, zip(*chosen, strict=True)))


def print_cross_validation(labels: list[list[str]], drawn: list[tuple[Tensor, Tensor]]) -> None:
    scenes = [scene for scene, _, _ in labels]
    without = {
        left_out: fit_on([d for d, scene in zip(drawn, scenes, strict=True) if scene != left_out])
        for left_out in set(scenes)
    }
    groups: dict[str, list[float]] = {}
    for (scene, *names), (features, errors) in zip(labels, drawn, strict=True):
        bars = DEVIATIONS_IN_90_PERCENT * (features @ without[scene]).exp()
        for name in names:
            groups.setdefault(name, []).append(float((errors <= bars).double().mean()))
    header("coverage, fitted without the scene", "solves", "mean", "lowest", "highest")
    for name in itertools.chain(options.presets, CONDITIONS):
        if found := groups.get(name):
            row(name, len(found), *(f"{pick(found):.0%}" for pick in (np.mean, min, max)))


def print_region_rule(solves: list[Case]) -> None:
    """By how much a square's mean errs less than the mean of its bars would have it."""
    ratios: dict[int, list[float]] = {side: [] for side in REGION_SIDES}
    for case in solves:
        std = model.standard_deviation(case.evidence)
        for side, found in ratios.items():
            errors, bars = region_errors(case.error, std, side, side)
            found += np.quantile(errors / bars, np.linspace(0.005, 0.995, 100)).tolist()
    shares = [np.quantile(found, 0.9) / DEVIATIONS_IN_90_PERCENT for found in ratios.values()]

    def rule(pixels: np.ndarray, together: float, power: float) -> np.ndarray:
        return (1 + (pixels - 1) / together) ** -power

    pixels = np.square(REGION_SIDES)
    constants, _ = curve_fit(rule, pixels, shares, (10, 0.2), shares, bounds=(0, np.inf))
    header("side of a square", *map(str, REGION_SIDES))
    row("its error over its mean bar", *(f"{share:.2f}" for share in shares))
    row("the rule", *(f"{share:.2f}" for share in rule(pixels, *constants)))
    print("\n# spectra.py and spectra.js")
    print("PIXELS_ERRING_TOGETHER, AVERAGING_POWER = {:.1f}, {:.3f}".format(*constants))


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--presets", nargs="+", default=["fast", "live", "default"])
    arguments.add_argument("--others", type=int, default=3, help="conditions a scene and preset")
    options = arguments.parse_args()
    found = list(cases())
    labels, solves = [names for *names, _ in found], [case for *_, case in found]

    levels = [float(model.thinned_level(case.evidence)) for case in solves]
    model.THINNED_LEVELS = round(min(levels), 2), round(max(levels), 2)
    random = torch.Generator().manual_seed(0)
    drawn = [samples(case, random) for case in solves]
    *exponents, log_factor = fit_on(drawn).tolist()
    names = [name for name, _ in model.log_features(solves[0].evidence)]
    model.FACTOR = round(float(np.exp(log_factor)), 3)
    model.EXPONENTS = {name: round(value, 3) for name, value in zip(names, exponents, strict=True)}

    print_cross_validation(labels, drawn)
    print_region_rule(solves)
    print("\n# uncertainty/model.py")
    for name in ("FACTOR", "EXPONENTS", "THINNED_LEVELS"):
        print(name, "=", getattr(model, name))
