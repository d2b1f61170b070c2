"""Each capture's output, from a name such as out/{name}.mat."""

import os
from collections.abc import Sequence
from pathlib import Path

from unprism.api.calls.reconstruct import picture_paths
from unprism.api.patterns import FIELD, filled, require_distinct
from unprism.errors import InputError, about, require
from unprism.io.formats import source_files
from unprism.io.outputs import SUFFIXES
from unprism.io.records import data_paths, std_path

FIELDS = ("name", "folder")


def output_paths(snapshots: Sequence[Path], pattern: Path, shared: Sequence[Path]) -> list[Path]:
    """None is another's, and none replaces a snapshot or one of the `shared` inputs."""
    with about(pattern):
        fields = FIELD.findall(str(pattern))
        require(
            fields and set(fields) <= set(FIELDS),
            "a batch's output holds {name}, {folder} or both, as in 'out/{name}.mat'",
        )
        require(pattern.suffix.lower() in SUFFIXES, f"the output must end in {', '.join(SUFFIXES)}")
    outputs = [filled(pattern, _fields(snapshot)) for snapshot in snapshots]
    missing = [f"{{{field}}}" for field in FIELDS if field not in fields]
    advice = f"put {missing[0]} in the output, or rename one" if missing else "rename one"
    require_distinct(outputs, list(map(str, snapshots)), advice)

    inputs = {
        _place(file): given
        for given in (*snapshots, *shared)
        for file in (given, *source_files(given))
    }
    for snapshot, output in zip(snapshots, outputs, strict=True):
        for file in (*data_paths(output), std_path(output), *picture_paths(output).values()):
            place = _place(file)
            if given := next(filter(None, map(inputs.get, (place, *place.parents))), None):
                raise InputError(
                    f"the cube of {snapshot} would replace or change the input {given}; "
                    "write to another folder"
                )
    return outputs


def _fields(snapshot: Path) -> dict[str, str]:
    path = Path(os.path.abspath(snapshot))
    is_plain_folder = path.is_dir() and path.suffix != ".zarr"
    return {"name": path.name if is_plain_folder else path.stem, "folder": path.parent.name}


def _place(path: Path) -> Path:
    return Path(os.path.realpath(path))
