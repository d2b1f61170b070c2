"""From a data set's paths, globs and folders to the path of each scene or snapshot."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from natsort import natsorted

from unprism.errors import InputError, require
from unprism.io import formats
from unprism.scenes.builtin import PAINTERS, PREFIX
from unprism.study.sources import link_problem

# Pictures that may hold a whole cube.
STACK_SUFFIXES = {".tif", ".tiff", ".exr"}
# DVC's pointers, and the record that unprism writes beside a file.
COMPANION_SUFFIXES = {".dvc", ".json"}


def find(patterns: Sequence[str], size: int, single_pictures: bool = False) -> list[str]:
    """The paths that the patterns match. A folder of cube files stands for those files.

    `size` is that of generated scenes. With `single_pictures`, as for snapshots, each picture in a
    folder stands for itself; otherwise a folder of them is the bands of one scene.
    """
    found: list[str] = []
    for pattern in patterns:
        if f"{pattern}:".lower().startswith(PREFIX):
            name = pattern[len(PREFIX) :].lower()
            found += [f"{PREFIX}{scene}@{size}" for scene in ([name] if name else PAINTERS)]
            continue
        try:
            matches = _matches(Path(pattern).expanduser(), single_pictures)
        except OSError as error:
            raise InputError(f"{error.filename}: {str(error.strerror).lower()}") from error
        matches = _without_companions(matches)
        require(matches, f"nothing matches {pattern!r}")
        found += natsorted(path.as_posix() for path in matches)
    return list(dict.fromkeys(found))


def _matches(place: Path, single_pictures: bool) -> list[Path]:
    if place.is_dir() and place.suffix != ".zarr":
        return _folder_members(place, single_pictures) or [place]
    if place.exists():
        return [place]
    return _glob(place) + _closed_folders(place)


def _glob(pattern: Path) -> list[Path]:
    return [Path(match) for match in glob.glob(str(pattern), recursive=True)]


def _closed_folders(pattern: Path) -> list[Path]:
    """Folders that a glob skips without a word. Each stands for its scenes, and fails for them."""
    return [
        folder
        for parent in pattern.parents
        for folder in _glob(parent)
        if link_problem(folder) or (folder.is_dir() and not os.access(folder, os.R_OK | os.X_OK))
    ]


def _folder_members(folder: Path, single_pictures: bool) -> list[Path]:
    """Empty if the folder is itself one scene."""
    members, unclear = [], []
    for path in folder.iterdir():
        suffix = path.suffix.lower()
        if path.name.startswith("."):
            continue
        stands_alone = single_pictures if suffix in formats.PICTURES else suffix in formats.READERS
        if stands_alone or path.is_dir():
            members.append(path)
        elif not path.exists():
            unclear.append(path)
        elif suffix in STACK_SUFFIXES:
            try:
                if _is_stack(path):
                    members.append(path)
            except Exception:  # its job will say how it is damaged
                unclear.append(path)
    return members + unclear if members else []


def _is_stack(picture: Path) -> bool:
    return any(variable.rank > 2 for variable in formats.contents(picture).variables.values())


def _without_companions(paths: list[Path]) -> list[Path]:
    """Also leaves out hidden files, and those that come with another, as ENVI data does."""
    return [
        path
        for path in paths
        if not path.name.startswith(".")
        and path.suffix not in COMPANION_SUFFIXES
        and not (path.is_file() and formats.source_files(path)[1:2] == [path])
    ]
