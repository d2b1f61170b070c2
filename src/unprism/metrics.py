"""PSNR, SSIM and SAM of (band, row, col) cubes whose truth spans [0, 1]. They need no torch."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from unprism.data import Array
from unprism.errors import require

Convention = Literal["float", "mst"]
WINDOW, WINDOW_SIGMA = 11, 1.5
# An exact band would score infinity, which would swallow the mean and is not valid JSON.
SMALLEST_ERROR = 1e-16
# SSIM is summed over squares of this side, for which the window is two small matrix products.
TILE = 64


@dataclass(frozen=True)
class Scores:
    psnr: float
    ssim: float
    sam: float
    psnr_per_band: list[float]
    ssim_per_band: list[float]


def score(estimate: ArrayLike, truth: ArrayLike, convention: Convention = "float") -> Scores:
    """The estimate is clipped to [0, 1]. `mst` also rounds both cubes to 8 bits."""
    estimate, truth = np.asarray(estimate).clip(0, 1), np.asarray(truth)
    require(convention in ("float", "mst"), f"convention must be float or mst, not {convention!r}")
    require(min(truth.shape[1:]) >= WINDOW, f"SSIM needs {WINDOW} pixels a side")
    if convention == "mst":
        estimate, truth = (np.rint(cube * 255) / 255 for cube in (estimate, truth))
    psnrs = [psnr(*pair) for pair in zip(estimate, truth, strict=True)]
    ssims = [ssim(*pair) for pair in zip(estimate, truth, strict=True)]
    bands = len(truth)
    return Scores(sum(psnrs) / bands, sum(ssims) / bands, sam(estimate, truth), psnrs, ssims)


def psnr(estimate: Array, truth: Array) -> float:
    error = np.square(estimate - truth).mean(dtype=np.float64)
    return float(-10 * np.log10(max(error, SMALLEST_ERROR)))


def ssim(estimate: Array, truth: Array) -> float:
    """Wang et al. (2004), with an 11 x 11 Gaussian window, on the valid region."""
    rows, cols = (length - WINDOW + 1 for length in truth.shape)
    spans = ([slice(at, at + TILE + WINDOW - 1) for at in range(0, n, TILE)] for n in (rows, cols))
    total = sum(_ssim_sum(estimate[tile], truth[tile]) for tile in product(*spans))
    return total / (rows * cols)


def _ssim_sum(estimate: Array, truth: Array) -> float:
    a, b = estimate.astype(np.float64), truth.astype(np.float64)
    moments = np.stack([a, b, a * a + b * b, a * b])
    mean_a, mean_b, power, cross = _windows(a.shape[0]).T @ (moments @ _windows(a.shape[1]))
    both, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    above = (2 * both + 0.01**2) * (2 * (cross - both) + 0.03**2)
    return float((above / ((squares + 0.01**2) * (power - squares + 0.03**2))).sum())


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
