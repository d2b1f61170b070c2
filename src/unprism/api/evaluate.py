"""Scores an estimate against a truth, once both have the same bands and the same units."""

import math
import warnings
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from unprism.data import Array, Raster
from unprism.errors import about, require
from unprism.metrics import Convention, score, score_bars
from unprism.scenes.prepare import Preparation

# Wavelengths that differ by less are the same ones, rounded. Closer bands must agree more closely.
ROUNDING_NM = 1.0
# A reconstruction keeps the scene's light to a few per cent, so a larger factor is one of units.
FAR_SCALE = 1.2
# A smaller factor is one of units too if it is, to within `EXACT_SCALE`, the truth's maximum.
NOTICEABLE_SCALE, EXACT_SCALE = 1.03, 1.01
# An estimate that correlates less than this with the truth has no contrast worth comparing.
RESEMBLANCE = 0.5


def score_cube(
    estimate: Raster,
    truth: Raster,
    peak: float | None = None,
    scale: float | None = None,
    convention: Convention = "float",
    std: Array | None = None,
) -> dict[str, Any]:
    """The scores, also of any error bars, with the `peak`, `scale` and `convention` used."""
    ours, theirs = _on_same_grid(estimate, truth)
    peak, scale = _units(ours, theirs, peak, scale)
    with about(theirs.name):
        scores = asdict(score(ours.values * (scale / peak), theirs.values / peak, convention))
    if std is not None:
        require(
            np.isfinite(std).all() and std.min() >= 0,
            f"{estimate.name}: its x_std holds negative, NaN or infinite values",
        )
        std = in_band_order(std, estimate.wavelengths, theirs.wavelengths)
        scores |= asdict(score_bars(ours.values * scale, std * scale, theirs.values))
    return scores | {"peak": peak, "scale": scale, "convention": convention}


def in_band_order(values: Array, ours: Array | None, theirs: Array | None) -> Array:
    """Values at our wavelengths, with their bands in the order of theirs."""
    if ours is None or theirs is None:
        return values
    order = np.argsort(ours, kind="stable")[np.argsort(np.argsort(theirs, kind="stable"))]
    return values[order] if (np.diff(order) != 1).any() else values


def _recorded_preparation(estimate: Raster) -> Preparation | None:
    simulation = estimate.attrs.get("simulation")
    return Preparation(**simulation["preparation"]) if simulation else None


def _on_same_grid(estimate: Raster, truth: Raster) -> tuple[Raster, Raster]:
    if preparation := _recorded_preparation(estimate):
        truth = _prepared(truth, estimate, preparation)
    ours, theirs = estimate.wavelengths, truth.wavelengths
    if ours is not None and theirs is not None:
        require(
            _same_bands(ours, theirs),
            f"{estimate.name} has {_describe(ours)}, and {truth.name} has other wavelengths: "
            f"{_describe(theirs)}. Give the estimate's as --resample to interpolate the truth, "
            "or as --wavelengths if the truth's are mislabelled",
        )
        values = in_band_order(estimate.values, ours, theirs)
        estimate = replace(estimate, values=values, wavelengths=theirs)
    require(
        estimate.values.shape == truth.values.shape,
        f"as (band, row, col), {estimate.name} is {estimate.values.shape} "
        f"and {truth.name} is {truth.values.shape}",
    )
    return estimate, truth


def _prepared(truth: Raster, estimate: Raster, preparation: Preparation) -> Raster:
    """The truth after those steps of the simulation that it has not been through yet."""
    if truth.values.shape[1:] == estimate.values.shape[1:]:
        preparation = replace(preparation, crop=None, bin=1)
    bands = preparation.resample or preparation.wavelengths
    if bands and truth.wavelengths is not None and _same_bands(np.array(bands), truth.wavelengths):
        preparation = replace(preparation, wavelengths=None, resample=None)
    if preparation.wavelengths and len(preparation.wavelengths) != len(truth.values):
        preparation = replace(preparation, wavelengths=None)
    require(
        not preparation.resample or preparation.wavelengths or truth.wavelengths is not None,
        f"{estimate.name} is of a resampled scene, and {truth.name} has no wavelengths to show "
        "whether it is resampled too; give the truth's with --wavelengths",
    )
    remaining = replace(preparation, normalize="none")
    return truth if remaining == Preparation(normalize="none") else remaining.apply(truth)


def _same_bands(ours: Array, theirs: Array) -> bool:
    """Whether these are the same wavelengths, in any order."""
    if len(ours) != len(theirs):
        return False
    ours, theirs = np.sort(ours), np.sort(theirs)
    spacing = float(np.median(np.diff(theirs))) if len(theirs) > 1 else math.inf
    return bool(np.abs(ours - theirs).max() <= min(ROUNDING_NM, spacing / 4))


def _describe(wavelengths: Array) -> str:
    return f"{len(wavelengths)} bands from {wavelengths.min():g} to {wavelengths.max():g} nm"


def _units(
    estimate: Raster, truth: Raster, peak: float | None, scale: float | None
) -> tuple[float, float]:
    """The peak, and the factor that takes the estimate to the truth's units."""
    for name, value in (("peak", peak), ("scale", scale)):
        require(value is None or 0 < value < math.inf, f"the {name} must be a positive number")
    require(np.isfinite(estimate.values).all(), f"{estimate.name}: it holds NaN or infinite values")
    require(not np.isinf(truth.values).any(), f"{truth.name}: it holds infinite values")
    require((truth.values > 0).any(), f"{truth.name}: the truth is black")
    top = float(np.nanmax(truth.values))
    preparation = _recorded_preparation(estimate)
    normalised = preparation is not None and preparation.normalize == "max"
    if scale is None:
        # A simulation records its scene's peak, which shows whether this truth is in those units.
        unscaled = preparation and math.isclose(
            estimate.attrs.get("peak") or 0, max(top, 1), rel_tol=1e-4
        )
        recorded = top if normalised else 1.0 if unscaled else None
        scale = _checked_scale(estimate, truth, top, peak, recorded)
    return float(peak or (top if normalised else max(top, 1))), float(scale)


def _checked_scale(
    estimate: Raster, truth: Raster, top: float, peak: float | None, recorded: float | None
) -> float:
    """The recorded scale; else 1, or a stated peak for an estimate in [0, 1], if the data agree."""
    fits = _fitting_scales(estimate.values, truth.values)
    if not fits:  # a black estimate is the same in any units
        return recorded or 1.0
    best = fits[0]
    scale = recorded or min((1.0, peak or 1.0), key=lambda stated: _ratio(stated, best))
    agreement = min(_ratio(scale, fit) for fit in fits)
    seems_normalised = _ratio(best, top) < EXACT_SCALE and _ratio(scale, top) > NOTICEABLE_SCALE
    finding = f"{estimate.name} fits {truth.name} best when multiplied by {best:.4g}"
    if recorded:
        if agreement > FAR_SCALE:
            advice = f"its record gives {scale:.4g}, which is used. Is this the scene's truth?"
            warnings.warn(f"{finding}; {advice}", stacklevel=2)
        return scale
    require(
        agreement <= FAR_SCALE and not seems_normalised,
        f"{finding}, so their units seem to differ. Give the factor with --scale: {top:.7g} if the "
        "scene was divided by its maximum, 255 if by 255, or 1 to score the estimate as it is",
    )
    return scale


def _fitting_scales(estimate: Array, truth: Array) -> list[float]:
    """The factors that match the estimate's mean and its contrast to the truth's, where defined.

    Wrong units change both. Noise changes neither, an offset only the first, blur only the second.
    """
    sums, products = np.zeros(3), np.zeros((2, 2))
    for ours, theirs in zip(estimate, truth, strict=True):  # band by band, to spare memory
        known = ~np.isnan(theirs)
        pair = np.stack([ours[known], theirs[known]]).astype(np.float64)
        sums += (*pair.sum(1), known.sum())
        products += pair @ pair.T
    means = sums[:2] / sums[2]
    (our_variance, covariance), (_, their_variance) = products / sums[2] - np.outer(means, means)
    fits = [float(means[1] / means[0])] if means.min() > 0 else []
    if covariance > 0 and covariance**2 > RESEMBLANCE**2 * our_variance * their_variance > 0:
        fits.append(float(their_variance / covariance))
    return fits


def _ratio(a: float, b: float) -> float:
    return max(a / b, b / a)
