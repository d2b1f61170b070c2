from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from unprism.api.calls import Numbers, Source
from unprism.errors import about

if TYPE_CHECKING:
    from PIL.Image import Image


def show(
    cube: Source,
    output: str | Path | None = None,
    *,
    points: Sequence[tuple[int, int]] = (),
    wavelengths: Numbers | None = None,
    variable: str | None = None,
    band_axis: int | None = None,
    overwrite: bool = False,
) -> "Image | None":
    """Draw a cube in one picture: its colours, each of its bands, and some spectra.

    Args:
        cube: The cube to draw, or a built-in scene such as builtin:spheres.
        output: Where to write the picture: a .png file.
        points: The (row, col) pixels whose spectra to plot.
        wavelengths: The bands' wavelengths in nm, if the file lacks them. They give true colours.
        variable: The cube's name, in a file that holds several arrays.
        band_axis: Which axis of the cube's array counts the bands: 0, 1 or 2.
        overwrite: Replace an existing output even if unprism did not write it.

    Returns:
        Nothing if the picture went to `output`, or else into a notebook. Otherwise the picture.
    """
    import numpy as np

    from unprism.api.beside import Beside
    from unprism.api.files import claimed, paths, read_cube, with_wavelengths
    from unprism.api.notebook import display, in_notebook
    from unprism.io.outputs import write_picture
    from unprism.report.overview import overview

    with claimed(output, "picture", paths(cube), overwrite):
        raster = with_wavelengths(read_cube(cube, variable, band_axis), wavelengths)
        raster = replace(raster, values=np.nan_to_num(raster.values, posinf=0, neginf=0))
        std = Beside(cube, raster, variable, band_axis).std()
        with about(raster.name):
            picture = overview(raster, std, points)
        if output:
            write_picture(Path(output), picture)
        elif in_notebook():
            display(picture)
        else:
            return picture
    return None
