from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from unprism.api.calls import Numbers, Source

if TYPE_CHECKING:
    import xarray

# Text such as `10:30,20:50`, or the same as slices: `numpy.s_[10:30, 20:50]`.
RegionGiven = str | tuple[slice, slice]


def spectrum(
    cube: Source,
    regions: RegionGiven | Sequence[RegionGiven] = (),
    output: str | Path | None = None,
    *,
    reference: Source = None,
    reference_column: int | None = None,
    wavelengths: Numbers | None = None,
    variable: str | None = None,
    band_axis: int | None = None,
    overwrite: bool = False,
) -> "xarray.Dataset":
    """Give the mean spectra of regions, and compare them with a spectrometer's curve.

    Args:
        cube: The cube to measure.
        regions: Rows, then columns, of each region. With none, the whole scene is one.
        output: Where to write the spectra: a .csv file. Their picture goes beside it.
        reference: A spectrometer's curve: a text file with columns of wavelengths and values.
        reference_column: Which column of that file holds the values, counting from 1.
        wavelengths: The bands' wavelengths in nm, if the file lacks them.
        variable: The cube's name, in a file that holds several arrays.
        band_axis: Which axis of the cube's array counts the bands: 0, 1 or 2.
        overwrite: Replace an existing output even if unprism did not write it.

    Returns:
        `mean` as (region, band), and `std` if the cube has `x_std`. A reference adds its values in
        the cube's bands as `reference`, and each region's `angle` to them in degrees.
    """
    from unprism.api.beside import Beside
    from unprism.api.files import claimed, paths, read_cube, with_wavelengths
    from unprism.api.notebook import display, in_notebook
    from unprism.api.regions import measure_regions, reference_curve, regions_of
    from unprism.io.outputs import write_picture
    from unprism.io.spectra_table import write_spectra

    views = {"spectra": picture_path(Path(output))} if output else {}
    with claimed(output, "spectra", paths(cube, reference), overwrite, views):
        curve = reference_curve(reference, reference_column)
        raster = with_wavelengths(read_cube(cube, variable, band_axis), wavelengths)
        chosen = regions_of(raster, regions)
        beside = Beside(cube, raster, variable, band_axis)
        spectra = measure_regions(raster, beside.std(), chosen, curve)
        if output or in_notebook():
            from unprism.report.spectra_plot import spectra_plot  # matplotlib is slow to import

            picture = spectra_plot(raster, chosen, spectra, curve)
            if output:
                write_spectra(Path(output), spectra)
                write_picture(views["spectra"], picture)
            else:
                display(picture)
    return spectra


def picture_path(output: Path) -> Path:
    return output.with_name(f"{output.stem}.spectra.png")
