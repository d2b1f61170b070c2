"""One version of a study's results, from a folder or from git and DVC. Nothing is checked out."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unprism.errors import InputError, about, require
from unprism.study import RESULTS
from unprism.study.rows import from_csv


@dataclass(frozen=True)
class Version:
    name: str
    rows: list[dict[str, Any]]
    provenance: dict[str, Any]
    read: Callable[[str], bytes | None]  # a file under results/, or None if it is not at hand


def open_version(name: str) -> Version:
    """`name` is a results folder, a study's folder, a git revision or a DVC experiment."""
    with about(name):
        folders = [f for f in (Path(name), Path(name) / RESULTS) if (f / "scenes.csv").is_file()]
        read = _folder_reader(folders[0]) if folders else _revision_reader(name)
        table, provenance = read("scenes.csv"), read("study.json")
        require(table and provenance, "it holds no results/scenes.csv and results/study.json")
        assert table and provenance
        try:
            return Version(name, from_csv(table.decode("utf-8-sig")), json.loads(provenance), read)
        except (KeyError, ValueError, AttributeError) as error:
            raise InputError(
                f"its scenes.csv or study.json is not as unprism wrote it ({error})"
            ) from error


def _folder_reader(folder: Path) -> Callable[[str], bytes | None]:
    return lambda path: (folder / path).read_bytes() if (folder / path).is_file() else None


def _revision_reader(revision: str) -> Callable[[str], bytes | None]:
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException

    try:
        files = DVCFileSystem(".", rev=revision)
        files.exists("/")
    except DvcException as error:
        raise InputError("it is no results folder, git revision or DVC experiment") from error

    def read(path: str) -> bytes | None:
        try:
            return bytes(files.read_bytes(f"{RESULTS}/{path}"))
        except (OSError, DvcException):
            return None

    return read
