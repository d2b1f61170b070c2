"""Loading and drawing cubes, which need no torch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unprism.api.files import Numbers, claimed, paths, read_cube
from unprism.data import Raster
from unprism.errors import about
from unprism.io.outputs import write_picture
from unprism.io.wavelengths import read_wavelengths
from unprism.scenes.prepare import labelled

if TYPE_CHECKING:
    import xarray


def load(
    cube: Any,
    *,
    variable: str | None = None,
    band_axis: int | None = None,
    wavelengths: Numbers | None = None,
) -> "xarray.DataArray":
    """Any cube that unprism reads, as float32 (band, row, col) in the file's own units.

    Pixels that the file declares to have no data are NaN.
    """
    from unprism.io.dataset import Arrays, make_dataset

    raster = _labelled(read_cube(cube, variable, band_axis, zero_is_black=False), wavelengths)
    arrays: Arrays = {"x": (("band", "row", "col"), raster.values)}
    if raster.wavelengths is not None:
        arrays["wavelength"] = ("band",), raster.wavelengths
    return make_dataset(arrays, {})["x"]


def show(
    cube: Any,
    output: str | Path,
    *,
    points: Sequence[tuple[int, int]] = (),
    variable: str | None = None,
    band_axis: int | None = None,
    wavelengths: Numbers | None = None,
    overwrite: bool = False,
) -> None:
    """Draw a cube as sRGB, a sheet of bands, and the spectra at (row, col) points, in one PNG."""
    from unprism.report.overview import overview

    with claimed(output, "picture", paths(cube), overwrite):
        raster = _labelled(read_cube(cube, variable, band_axis), wavelengths)
        raster = replace(raster, values=np.nan_to_num(raster.values, posinf=0, neginf=0))
        with about(raster.name):
            picture = overview(raster, points)
        write_picture(Path(output), picture)


def _labelled(raster: Raster, wavelengths: Numbers | None) -> Raster:
    listed = None if wavelengths is None else read_wavelengths(wavelengths)
    with about(raster.name):
        return labelled(raster, listed)
