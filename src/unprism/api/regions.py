"""The spectra of a cube's regions, as a data set."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from unprism.data import Array, Raster
from unprism.errors import about, require
from unprism.io.curves import read_curve
from unprism.io.dataset import Arrays, make_dataset
from unprism.io.stores import KIND
from unprism.spectra import Curve, Region, parse_region, region_mean, region_std, spectral_angle

WHOLE_SCENE = ":,:"


def regions_of(cube: Raster, given: Any) -> list[Region]:
    """From one region, several or none. One that is given twice counts once."""
    is_one = isinstance(given, str) or any(isinstance(part, slice) for part in given)
    _, rows, cols = cube.values.shape
    with about(cube.name):
        listed = [given] if is_one else list(given) or [WHOLE_SCENE]
        return list(dict.fromkeys(parse_region(each, rows, cols) for each in listed))


def reference_curve(source: Any, column: int | None) -> Curve | None:
    if source is None:
        require(column is None, "--reference-column needs --reference")
        return None
    require(isinstance(source, str | os.PathLike), "the reference must be the path of a text file")
    return read_curve(Path(source), column)


def measure_regions(
    cube: Raster, std: Array | None, regions: Sequence[Region], reference: Curve | None
) -> xarray.Dataset:
    means = np.stack([region_mean(cube.values, region) for region in regions])
    for region, mean in zip(regions, means, strict=True):
        require(np.isfinite(mean).any(), f"{cube.name}: region {region} has no pixel with data")
    arrays: Arrays = {
        "region": (("region",), np.array([str(region) for region in regions], object)),
        "mean": (("region", "band"), means),
    }
    attrs = {KIND: "spectra", "cube": cube.name}
    if cube.wavelengths is not None:
        arrays["wavelength"] = ("band",), cube.wavelengths
    if std is not None:
        arrays["std"] = ("region", "band"), np.stack([region_std(std, each) for each in regions])
    if reference:
        sampled = _in_bands_of(cube, reference)
        arrays["reference"] = ("band",), sampled
        arrays["angle"] = ("region",), np.array([spectral_angle(mean, sampled) for mean in means])
        attrs["reference"] = reference.name
    if "verdict" in cube.attrs:
        attrs["verdict"] = cube.attrs["verdict"]
    return make_dataset(arrays, attrs)


def _in_bands_of(cube: Raster, reference: Curve) -> Array:
    centres = cube.wavelengths
    require(
        centres is not None and len(centres) > 1,
        f"{cube.name}: a reference needs the wavelengths of several bands; give --wavelengths",
    )
    assert centres is not None
    sampled = reference.in_bands(centres)
    with about(reference.name):
        require(
            np.isfinite(sampled).sum() > 1,
            f"it spans {reference.wavelengths[0]:g} to {reference.wavelengths[-1]:g} nm, which "
            f"takes in under two of the cube's bands, {centres.min():g} to {centres.max():g} nm",
        )
        require(np.nan_to_num(sampled).any(), "it is zero in all of the cube's bands")
    return sampled
