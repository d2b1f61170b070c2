"""PSNR, SSIM and SAM of (band, row, col) cubes whose truth spans [0, 1]."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from unprism.errors import require
from unprism.filters import correlate, gaussian_taps

Convention = Literal["float", "mst"]
WINDOW = gaussian_taps(1.5, 5)
# An exact band would score infinity, which would swallow the mean and is not valid JSON.
SMALLEST_ERROR = 1e-16
# SSIM is summed over strips of about this size, which stay in the cache.
STRIP_PIXELS = 2**16


@dataclass(frozen=True)
class Scores:
    psnr: float
    ssim: float
    sam: float
    psnr_per_band: list[float]
    ssim_per_band: list[float]


def score(estimate: Tensor, truth: Tensor, convention: Convention = "float") -> Scores:
    """The estimate is clipped to [0, 1]. `mst` also rounds both cubes to 8 bits."""
    require(convention in ("float", "mst"), f"convention must be float or mst, not {convention!r}")
    require(min(truth.shape[1:]) >= len(WINDOW), f"SSIM needs {len(WINDOW)} pixels a side")
    estimate = estimate.clamp(0, 1)
    if convention == "mst":
        estimate, truth = ((cube * 255).round() / 255 for cube in (estimate, truth))
    psnrs = [psnr(*pair) for pair in zip(estimate, truth, strict=True)]
    ssims = [ssim(*pair) for pair in zip(estimate, truth, strict=True)]
    bands = len(truth)
    return Scores(sum(psnrs) / bands, sum(ssims) / bands, sam(estimate, truth), psnrs, ssims)


def psnr(estimate: Tensor, truth: Tensor) -> float:
    error = (estimate.double() - truth).square().mean()
    return float(-10 * error.clamp(min=SMALLEST_ERROR).log10())


def ssim(estimate: Tensor, truth: Tensor) -> float:
    """Wang et al. (2004), with an 11 x 11 Gaussian window, on the valid region."""
    overlap, (rows, cols) = len(WINDOW) - 1, truth.shape
    height = max(STRIP_PIXELS // cols, 4 * overlap)
    strips = [slice(top, top + height + overlap) for top in range(0, rows - overlap, height)]
    total = sum(_ssim_sum(estimate[strip].double(), truth[strip].double()) for strip in strips)
    return total / ((rows - overlap) * (cols - overlap))


def _ssim_sum(a: Tensor, b: Tensor) -> float:
    mean_a, mean_b, power, cross = (correlate(m, WINDOW) for m in (a, b, a * a + b * b, a * b))
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    brightness = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (cross - product) + 0.03**2) / (power - squares + 0.03**2)
    return float((brightness * structure).sum())


def sam(estimate: Tensor, truth: Tensor) -> float:
    """The mean spectral angle in degrees, over pixels that are black in neither cube."""
    dot, power_a, power_b = torch.zeros(
        3, *truth.shape[1:], dtype=torch.float64, device=truth.device
    )
    for band_a, band_b in zip(estimate, truth, strict=True):
        a, b = band_a.double(), band_b.double()
        dot += a * b
        power_a += a * a
        power_b += b * b
    norms = (power_a * power_b).sqrt()
    angles = (dot / norms)[norms > 0].clamp(-1, 1).acos().rad2deg()
    return float(angles.mean()) if len(angles) else 90.0
