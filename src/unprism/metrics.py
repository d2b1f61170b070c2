"""PSNR, SSIM and SAM of (band, row, col) cubes whose truth spans [0, 1]. They need no torch."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from unprism.data import Array
from unprism.errors import require
from unprism.spectra import DEVIATIONS_IN_90_PERCENT

Convention = Literal["float", "mst"]
WINDOW, WINDOW_SIGMA = 11, 1.5
# An exact band would score infinity, which would swallow the mean and is not valid JSON.
SMALLEST_ERROR = 1e-16
# A band is black if its rms is under this share of the brightest band's. The dimmest band of a
# scene under broad light is far above it, so such scenes score as in the field's tables.
BLACK_BAND = 0.01
# SSIM is summed over squares of this side, for which the window is two small matrix products.
TILE = 64


@dataclass(frozen=True)
class Scores:
    """`psnr` and `ssim` are means over the bands that hold light; `psnr_cube` is of all values."""

    psnr: float
    ssim: float
    sam: float
    psnr_per_band: list[float]
    ssim_per_band: list[float]
    psnr_cube: float


def score(estimate: ArrayLike, truth: ArrayLike, convention: Convention = "float") -> Scores:
    """The estimate is clipped to [0, 1]. `mst` also rounds both cubes to 8 bits.

    A pixel where the truth is NaN in any band is left out.
    """
    estimate, truth = np.asarray(estimate).clip(0, 1), np.asarray(truth)
    require(convention in ("float", "mst"), f"convention must be float or mst, not {convention!r}")
    require(min(truth.shape[1:]) >= WINDOW, f"SSIM needs {WINDOW} pixels a side")
    if convention == "mst":
        estimate, truth = (np.rint(cube * 255) / 255 for cube in (estimate, truth))
    known = ~np.isnan(truth).any(0)
    if not known.all():
        estimate, truth = np.where(known, estimate, 0), np.where(known, truth, 0)
    pairs = list(zip(estimate, truth, strict=True))
    ssims = np.array([ssim(*pair, known) for pair in pairs])
    errors = np.array([_power(ours - theirs) for ours, theirs in pairs]) / known.mean()

    # Any estimate that is dark in a black band would gain up to 160 dB there. So such bands stay
    # out of the means, and the light that was wrongly put in them is charged to the other bands.
    rms = np.sqrt([_power(band) for band in truth])
    lit = rms >= BLACK_BAND * rms.max()
    stray = errors[~lit].sum() / lit.sum()
    return Scores(
        psnr=float(_decibels(errors[lit] + stray).mean()),
        ssim=float(ssims[lit].mean()),
        sam=sam(estimate, truth),
        psnr_per_band=_decibels(errors).tolist(),
        ssim_per_band=ssims.tolist(),
        psnr_cube=float(_decibels(errors.mean())),
    )


@dataclass(frozen=True)
class BarScores:
    """How well error bars describe the error. All are shares, from 0 to 1."""

    coverage: float  # of the true values, those within the 90% interval
    error_in_widest: float  # of the squared error, that in the tenth of pixels with the widest bars
    error_in_worst: float  # the same for the tenth that errs most: the ceiling of the above


def score_bars(estimate: Array, std: Array, truth: Array) -> BarScores:
    """Nothing is clipped. A pixel where the truth is NaN in any band is left out."""
    known = ~np.isnan(truth).any(0)
    covered, errors, widths = 0, np.zeros(known.sum()), np.zeros(known.sum())
    for ours, spread, theirs in zip(estimate, std, truth, strict=True):  # to spare memory
        error, spread = (ours[known] - theirs[known]).astype(np.float64), spread[known]
        covered += int((abs(error) <= DEVIATIONS_IN_90_PERCENT * spread).sum())
        errors += error**2
        widths += spread.astype(np.float64) ** 2
    tenth, total = max(1, len(errors) // 10), errors.sum() or 1.0
    widest, worst = (errors[np.argsort(size)[-tenth:]].sum() / total for size in (widths, errors))
    return BarScores(covered / (len(truth) * len(errors)), float(widest), float(worst))


def psnr(estimate: Array, truth: Array) -> float:
    return float(_decibels(_power(estimate - truth)))


def _power(values: Array) -> float:
    return float(np.square(values).mean(dtype=np.float64))


def _decibels(mean_squared_error: ArrayLike) -> Array:
    return -10 * np.log10(np.maximum(mean_squared_error, SMALLEST_ERROR))


def ssim(estimate: Array, truth: Array, known: Array | None = None) -> float:
    """Wang et al. (2004), over the 11 x 11 Gaussian windows that hold only `known` pixels."""
    rows, cols = (length - WINDOW + 1 for length in truth.shape)
    spans = ([slice(at, at + TILE + WINDOW - 1) for at in range(0, n, TILE)] for n in (rows, cols))
    total, count = 0.0, 0
    for tile in product(*spans):
        similarity = _ssim_map(estimate[tile], truth[tile])
        if known is not None and not known[tile].all():
            similarity = similarity[_window_means(~known[tile]) == 0]
        total, count = total + float(similarity.sum()), count + similarity.size
    require(count, f"SSIM needs a square of {WINDOW} x {WINDOW} pixels that all have data")
    return total / count


def _ssim_map(estimate: Array, truth: Array) -> Array:
    a, b = estimate.astype(np.float64), truth.astype(np.float64)
    mean_a, mean_b, power, cross = _window_means(np.stack([a, b, a * a + b * b, a * b]))
    both, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    above = (2 * both + 0.01**2) * (2 * (cross - both) + 0.03**2)
    return above / ((squares + 0.01**2) * (power - squares + 0.03**2))


def _window_means(pictures: Array) -> Array:
    return _windows(pictures.shape[-2]).T @ (pictures @ _windows(pictures.shape[-1]))


@cache
def _windows(length: int) -> Array:
    """(pixel, place): the window at each place where it fits into this length."""
    distance = np.arange(length)[:, None] - np.arange(WINDOW // 2, length - WINDOW // 2)
    weights = np.exp(-(distance**2) / (2 * WINDOW_SIGMA**2)) * (abs(distance) <= WINDOW // 2)
    return weights / weights.sum(0)


def sam(estimate: Array, truth: Array) -> float:
    """The mean spectral angle in degrees, over pixels that are black in neither cube."""
    dot, power_a, power_b = (
        np.einsum("brc,brc->rc", a, b, dtype=np.float64)
        for a, b in ((estimate, truth), (estimate, estimate), (truth, truth))
    )
    norms = np.sqrt(power_a * power_b)
    cosines = dot[norms > 0] / norms[norms > 0]
    return float(np.degrees(np.arccos(cosines.clip(-1, 1))).mean()) if cosines.size else 90.0
