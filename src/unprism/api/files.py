"""The sources and the output of one call."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unprism.api.calls import Numbers
from unprism.data import Raster
from unprism.errors import about
from unprism.io.atomic import briefly_exclusive
from unprism.io.outputs import check_output
from unprism.io.read import read
from unprism.io.wavelengths import read_wavelengths
from unprism.scenes.builtin import PREFIX, builtin_scene
from unprism.scenes.prepare import labelled


def read_cube(
    source: Any,
    variable: str | None = None,
    band_axis: int | None = None,
    zero_is_black: bool = True,
) -> Raster:
    if isinstance(source, str) and source.startswith(PREFIX):
        return builtin_scene(source.removeprefix(PREFIX))
    return read(source, "cube", variable, band_axis, zero_is_black=zero_is_black)


def with_wavelengths(cube: Raster, wavelengths: Numbers | None) -> Raster:
    """The cube with the wavelengths that the user listed, if any, in place of its own."""
    listed = None if wavelengths is None else read_wavelengths(wavelengths)
    with about(cube.name):
        return labelled(cube, listed)


def paths(*sources: Any) -> list[Path]:
    return [Path(source) for source in sources if isinstance(source, str | os.PathLike)]


@contextmanager
def claimed(
    output: str | Path | None,
    kind: str,
    inputs: list[Path],
    overwrite: bool,
    views: Mapping[str, Path] | None = None,
    with_std: bool = False,
) -> Iterator[Path | None]:
    """Claim an output, and yield the folder for its checkpoints."""
    if not output:
        yield None
        return
    path = Path(output)
    check_output(path, kind, inputs, overwrite, with_std)
    for view in (views or {}).values():
        check_output(view, "picture", inputs, overwrite)
    work, lock_file = (path.with_name(f".{path.name}.{end}") for end in ("checkpoints", "lock"))
    with briefly_exclusive(lock_file, path):
        yield work
