"""Scores an estimate against a truth, once both are in the same units."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from unprism.data import Array, Raster
from unprism.errors import about, require
from unprism.metrics import Convention, score
from unprism.parameters import build
from unprism.scenes.prepare import Preparation


def on_unit_scale(
    estimate: Raster, truth: Raster, peak: float | None = None
) -> tuple[Array, Array, float]:
    """Both cubes with the peak at 1, and the peak in the truth's units."""
    simulation = estimate.attrs.get("simulation")
    preparation = build(Preparation, simulation["preparation"]) if simulation else None
    if preparation and not _same_grid(estimate, truth):
        truth = build(Preparation, {"normalize": "none"}, preparation).apply(truth)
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


def scores(estimate: Array, truth: Array, convention: Convention) -> dict[str, Any]:
    return asdict(score(torch.from_numpy(estimate), torch.from_numpy(truth), convention))


def compare_cubes(
    estimate: Raster, truth: Raster, peak: float | None, convention: Convention
) -> dict[str, Any]:
    ours, theirs, peak = on_unit_scale(estimate, truth, peak)
    with about(truth.name):
        return scores(ours, theirs, convention) | {"peak": peak, "convention": convention}
