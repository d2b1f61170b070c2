"""Scores an estimate against a truth, once both are in the same units."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from unprism.api.files import read_cube
from unprism.data import Array, Raster
from unprism.errors import about, require
from unprism.metrics import Convention, score
from unprism.scenes.prepare import Preparation


def evaluate(
    estimate: Any,
    truth: Any,
    *,
    peak: float | None = None,
    convention: Convention = "float",
    variable: str | None = None,
    band_axis: int | None = None,
    estimate_variable: str | None = None,
    estimate_band_axis: int | None = None,
) -> dict[str, Any]:
    """`psnr`, `ssim`, `sam`, `psnr_per_band` and `ssim_per_band`. Options are the command's."""
    ours = read_cube(estimate, estimate_variable, estimate_band_axis)
    theirs = read_cube(truth, variable, band_axis)
    x, reference, peak = on_unit_scale(ours, theirs, peak)
    with about(theirs.name):
        return asdict(score(x, reference, convention)) | {"peak": peak, "convention": convention}


def on_unit_scale(
    estimate: Raster, truth: Raster, peak: float | None = None
) -> tuple[Array, Array, float]:
    """Both cubes with the peak at 1, and the peak in the truth's units."""
    simulation = estimate.attrs.get("simulation")
    preparation = Preparation(**simulation["preparation"]) if simulation else None
    if preparation and not _same_grid(estimate, truth):
        truth = replace(preparation, normalize="none").apply(truth)
    for cube in (estimate, truth):
        require(np.isfinite(cube.values).all(), f"{cube.name}: it holds NaN or infinite values")
    top, given = float(truth.values.max()), estimate.values
    require(top > 0, f"{truth.name}: the truth is black")
    require(
        given.shape == truth.values.shape,
        f"as (band, row, col), {estimate.name} is {given.shape} "
        f"and {truth.name} is {truth.values.shape}",
    )
    require(peak is None or peak > 0, "the peak must be positive")
    normalised = preparation is not None and preparation.normalize == "max"
    either_unit = top > 16 or peak == top
    peak = peak or (top if normalised else max(top, 1.0))
    # Without a record, the estimate's brightness shows if it is of the normalised scene.
    brightness = float(given.mean() / truth.values.mean())
    nearer = abs(brightness * top - 1) < min(0.5, abs(brightness - 1))
    if normalised or (either_unit and nearer):
        given = given * np.float32(top)
    return given / np.float32(peak), truth.values / np.float32(peak), peak


def _same_grid(estimate: Raster, truth: Raster) -> bool:
    ours, theirs = estimate.wavelengths, truth.wavelengths
    same_shape = estimate.values.shape == truth.values.shape
    return same_shape and (ours is None or theirs is None or bool(np.allclose(ours, theirs)))
