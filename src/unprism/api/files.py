"""The sources and the output of one call."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unprism.data import Raster
from unprism.io.atomic import briefly_exclusive
from unprism.io.outputs import check_output
from unprism.io.read import read
from unprism.scenes.builtin import PREFIX, builtin_scene

Numbers = Sequence[float] | str | Path


def read_cube(
    source: Any,
    variable: str | None = None,
    band_axis: int | None = None,
    zero_is_black: bool = True,
) -> Raster:
    if isinstance(source, str) and source.startswith(PREFIX):
        return builtin_scene(source.removeprefix(PREFIX))
    return read(source, "cube", variable, band_axis, zero_is_black=zero_is_black)


def paths(*sources: Any) -> list[Path]:
    return [Path(source) for source in sources if isinstance(source, str | os.PathLike)]


@contextmanager
def claimed(
    output: str | Path | None,
    kind: str,
    inputs: list[Path],
    overwrite: bool,
    views: Mapping[str, Path] | None = None,
) -> Iterator[Path | None]:
    """Claim an output, and yield the folder for its checkpoints."""
    if not output:
        yield None
        return
    path = Path(output)
    check_output(path, kind, inputs, overwrite)
    for view in (views or {}).values():
        check_output(view, "picture", inputs, overwrite)
    work, lock_file = (path.with_name(f".{path.name}.{end}") for end in ("checkpoints", "lock"))
    with briefly_exclusive(lock_file, path):
        yield work
