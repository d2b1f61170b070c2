"""Regions of a scene, their mean spectra, and how those compare with a spectrometer's."""

import re
from dataclasses import dataclass

import numpy as np

from unprism.data import Array
from unprism.errors import InputError, require

DEVIATIONS_IN_90_PERCENT = 1.645
# Where a band holds this many of a curve's samples, their mean stands for it.
SAMPLES_TO_AVERAGE = 3
# Of `averaging_gain`. benchmarks/fit_error_bars.py prints them, and spectra.js has them too.
PIXELS_ERRING_TOGETHER, AVERAGING_POWER = 12.5, 0.312


@dataclass(frozen=True)
class Region:
    """Rows `top` up to but not including `bottom`, and columns likewise, as in a slice."""

    top: int
    bottom: int
    left: int
    right: int

    def __str__(self) -> str:
        return f"{self.top}:{self.bottom},{self.left}:{self.right}"

    def of(self, cube: Array) -> Array:
        return cube[:, self.top : self.bottom, self.left : self.right]


def parse_region(given: object, rows: int, cols: int) -> Region:
    """From text such as `10:30,20:50`, or two slices. An end that is left out is the scene's."""
    text = given
    if isinstance(given, tuple) and all(isinstance(part, slice) for part in given):
        ends = ((part.start, part.stop, part.step) for part in given)
        text = ",".join(":".join("" if end is None else str(end) for end in each) for each in ends)
    found = re.fullmatch(r"(\d*):(\d*):?,(\d*):(\d*):?", "".join(str(text).split()))
    if not found:
        raise InputError(f"region {given!r}: give rows, then columns, as in 10:30,20:50")
    edges = (0, rows, 0, cols)
    region = Region(*(int(end or edge) for end, edge in zip(found.groups(), edges, strict=True)))
    require(
        region.top < rows >= region.bottom and region.left < cols >= region.right,
        f"region {region} reaches outside the scene's {rows} rows and {cols} columns",
    )
    require(
        region.top < region.bottom and region.left < region.right,
        f"region {region} is empty; as in Python, the second number of each pair is left out",
    )
    return region


def region_mean(cube: Array, region: Region) -> Array:
    """Over the pixels that have data; NaN in a band where none has."""
    means = []
    for band in region.of(cube):
        known = np.isfinite(band)
        means.append(band.mean(dtype=np.float64, where=known) if known.any() else np.nan)
    return np.array(means)


def region_std(std: Array, region: Region) -> Array:
    """The standard deviation of a region's mean, from that of each value.

    The page has this rule too, as `regionStd` in spectra.js, and a browser test holds the two
    together.
    """
    gain = averaging_gain(region.bottom - region.top, region.right - region.left)
    return region_mean(std, region) * gain


def averaging_gain(rows: int, cols: int) -> float:
    """The error of a rectangle's mean over that of a pixel: the geometric mean of two squares'.

    Nearby pixels err together, so it falls far more slowly than 1 / √pixels.
    """
    down, across = (1 + (side**2 - 1) / PIXELS_ERRING_TOGETHER for side in (rows, cols))
    return float((down * across) ** (-AVERAGING_POWER / 2))


@dataclass(frozen=True, eq=False)
class Curve:
    """A spectrum on a grid of its own, with rising wavelengths in nm."""

    name: str
    wavelengths: Array
    values: Array

    def in_bands(self, centres: Array) -> Array:
        """As a camera with these bands would see it; NaN for a band that it does not reach."""
        known = self.wavelengths
        sampled = np.interp(centres, known, self.values, left=np.nan, right=np.nan)
        order = np.argsort(centres)
        for band, width in zip(order, np.gradient(centres[order]), strict=True):
            inside = np.abs(known - centres[band]) <= width / 2
            if inside.sum() >= SAMPLES_TO_AVERAGE and not np.isnan(sampled[band]):
                sampled[band] = self.values[inside].mean()
        return sampled


def spectral_angle(first: Array, second: Array) -> float:
    """In degrees, over the bands that both have. NaN if either is black there."""
    shared = np.isfinite(first) & np.isfinite(second)
    lengths = np.linalg.norm(first[shared]) * np.linalg.norm(second[shared])
    if not lengths:
        return np.nan
    return float(np.degrees(np.arccos(np.clip(first[shared] @ second[shared] / lengths, -1, 1))))
