from typing import TYPE_CHECKING

from unprism.api.calls import Numbers, Source

if TYPE_CHECKING:
    import xarray


def load(
    cube: Source,
    *,
    variable: str | None = None,
    band_axis: int | None = None,
    wavelengths: Numbers | None = None,
) -> "xarray.DataArray":
    """Read a cube in any format that unprism knows.

    Args:
        cube: A file, a folder of band images, an array, or a scene such as builtin:spheres.
        variable: The cube's name, in a file that holds several arrays.
        band_axis: Which axis of the cube's array counts the bands: 0, 1 or 2.
        wavelengths: The bands' wavelengths in nm, if the file lacks them.

    Returns:
        float32 (band, row, col) in the file's own units, with NaN where it declares no data.
    """
    from unprism.api.files import read_cube, with_wavelengths
    from unprism.io.dataset import Arrays, make_dataset

    raster = read_cube(cube, variable, band_axis, zero_is_black=False)
    raster = with_wavelengths(raster, wavelengths)
    arrays: Arrays = {"x": (("band", "row", "col"), raster.values)}
    if raster.wavelengths is not None:
        arrays["wavelength"] = ("band",), raster.wavelengths
    return make_dataset(arrays, {})["x"]
