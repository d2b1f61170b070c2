"""From what the probes found to a standard deviation: a product of powers of a few features.

    std = FACTOR · level · Π feature^exponent

The level is the replica's mean absolute error. Every feature is a ratio, so the bars scale with it.
"""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.filters import blur
from unprism.uncertainty.probes import Evidence

# benchmarks/fit_error_bars.py prints these.
FACTOR = 1.353
EXPONENTS = {
    "replica_in_area": 0.325,
    "thinned_in_area": 0.152,
    "thinned_at_pixel": 0.22,
    "edges": 0.205,
    "brightness": 0.268,
    "brightness_in_area": -0.189,
    "noise": 0.564,
    "thinned_level": -0.648,
    "several_shots": -0.005,
    "side_picture": -0.119,
    "short_solve": -0.453,
}
THINNED_LEVELS = (0.36, 1.06)  # the range that the fit saw, beyond which it is not followed

# One probe's error at one value is a single draw, so its square is pooled over about these pixels.
PIXEL_BLUR, EDGE_BLUR, AREA_CELL = 0.7, 1.0, 6
# Added to each squared ratio, so that no feature can make a bar vanish.
SMALLEST_POWER = 1e-3
# In the solver's units, where a scene spans about [0, 1]: of a value that nothing has measured.
UNSEEN_STD = 0.3
TINY = 1e-12


def standard_deviation(evidence: Evidence) -> Tensor:
    log_std = torch.zeros_like(evidence.x)
    for name, log_feature in log_features(evidence):
        log_std.add_(log_feature, alpha=EXPONENTS[name])
    std = log_std.exp_() * (FACTOR * level(evidence.replica_error))
    return torch.hypot(std, UNSEEN_STD * evidence.unseen)


def level(values: Tensor) -> Tensor:
    """A glint would sway an rms."""
    return values.abs().mean() + TINY


def thinned_level(evidence: Evidence) -> Tensor:
    """It is low where a solve rests on its prior, and there the replica falls furthest short."""
    return level(evidence.thinned_change) / level(evidence.replica_error)


def log_features(evidence: Evidence) -> Iterator[tuple[str, Tensor]]:
    """One at a time, to spare memory. Each broadcasts to the cube."""
    x = evidence.x
    yield "replica_in_area", _log_size(_in_area(_power(evidence.replica_error)))
    thinned = _power(evidence.thinned_change)
    yield "thinned_in_area", _log_size(_in_area(thinned))
    yield "thinned_at_pixel", _log_size(blur(thinned.mean(0, keepdim=True), PIXEL_BLUR))
    edges = _power(torch.hypot(*torch.gradient(x, dim=(1, 2))))
    yield "edges", _log_size(_across_bands(blur(edges, EDGE_BLUR)))
    brightness = _power(x)
    yield "brightness", _log_size(brightness)
    yield "brightness_in_area", _log_size(_in_area(brightness))
    yield "noise", _log_size(_power(evidence.noise_variance.sqrt()))
    yield "thinned_level", thinned_level(evidence).clamp(*THINNED_LEVELS).log()
    # More views make the replica more sensitive to its noise, and add errors of their own.
    yield "several_shots", x.new_full((), math.log(2) * (evidence.shots > 1))
    yield "side_picture", x.new_full((), math.log(2) * evidence.has_side)
    yield "short_solve", x.new_full((), math.log(2) * evidence.is_short)


def _power(values: Tensor) -> Tensor:
    return (values / level(values)).square_()


def _log_size(power: Tensor) -> Tensor:
    return (power + SMALLEST_POWER).log_().mul_(0.5)


def _in_area(power: Tensor) -> Tensor:
    """The mean over 3 x 3 cells and the nearest bands."""
    _, rows, cols = power.shape
    cells = F.adaptive_avg_pool2d(power, (math.ceil(rows / AREA_CELL), math.ceil(cols / AREA_CELL)))
    cells = F.avg_pool2d(_across_bands(cells), 3, 1, 1, count_include_pad=False)
    return F.interpolate(cells[None], (rows, cols), mode="bilinear")[0]


def _across_bands(power: Tensor) -> Tensor:
    padded = torch.cat([power[:1], power, power[-1:]])
    return (padded[:-2] + padded[2:]).add_(power, alpha=2).div_(4)
