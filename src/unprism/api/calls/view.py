import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from unprism.api.calls import Numbers, Source
from unprism.errors import require

if TYPE_CHECKING:
    from unprism.report.cube_page import ShownCube

DEFAULT_PAGE = Path("view.html")


def view(
    *cubes: Source,
    output: str | Path = DEFAULT_PAGE,
    names: Sequence[str] | None = None,
    wavelengths: Numbers | None = None,
    variable: str | None = None,
    band_axis: int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a page for looking into cubes: bands, spectra, regions, error bars and the fit.

    Args:
        cubes: The cubes to show. Those of one size and brightness are shown side by side.
        output: Where to write the page: an .html file, which works offline.
        names: What to call each cube. A file is called by its name.
        wavelengths: The bands' wavelengths in nm, if the files lack them. They give true colours.
        variable: The cube's name, in files that hold several arrays.
        band_axis: Which axis of the cubes' arrays counts the bands: 0, 1 or 2.
        overwrite: Replace an existing output even if unprism did not write it.

    Returns:
        The page's path.
    """
    from unprism.api.files import claimed, paths
    from unprism.report.cube_page import cube_page

    require(cubes, "give at least one cube to view")
    require(
        not any(path.suffix.lower() == ".html" for path in paths(*cubes)),
        "a page is not a cube; name the page to write with -o, or with output= in Python",
    )
    names = _names(cubes) if names is None else names
    require(len(names) == len(cubes), f"there are {len(names)} names for {len(cubes)} cubes")
    with claimed(output, "page", paths(*cubes), overwrite):
        shown = [
            _shown(name, cube, wavelengths, variable, band_axis)
            for name, cube in zip(names, cubes, strict=True)
        ]
        cube_page(shown).write(Path(output))
    return Path(output)


def _names(cubes: Sequence[Source]) -> list[str]:
    """Files go by their names, or by their paths if two have the same name."""
    files = {k: Path(cube) for k, cube in enumerate(cubes) if isinstance(cube, str | os.PathLike)}
    alike = len({file.name for file in files.values()}) < len(files)
    names = {k: str(file) if alike or not file.name else file.name for k, file in files.items()}
    return [names.get(k, f"cube {k + 1}") for k in range(len(cubes))]


def _shown(
    name: str,
    source: Source,
    wavelengths: Numbers | None,
    variable: str | None,
    band_axis: int | None,
) -> "ShownCube":
    """Only the packed cube outlives this call, so many cubes need the memory of one."""
    from unprism.api.beside import Beside
    from unprism.api.files import read_cube, with_wavelengths
    from unprism.report.cube_page import ShownCube
    from unprism.report.previews import preview
    from unprism.report.records import solve_record

    cube = with_wavelengths(read_cube(source, variable, band_axis), wavelengths)
    beside = Beside(source, cube, variable, band_axis)
    video = cube.attrs.get("geometry", {}).get("system") == "video"
    packed = preview(cube.values, None, cube.wavelengths, video, beside.std(), beside.residual())
    return ShownCube(name, packed, solve_record(cube.attrs, beside.histories()))
