"""One version of a study's results, from a folder or from git and DVC. Nothing is checked out."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from unprism.errors import InputError, about, require
from unprism.study import RESULTS
from unprism.study.rows import from_csv

# Gives a file under results/, or None if it is not at hand.
Reader = Callable[[str], bytes | None]


@dataclass(frozen=True)
class Version:
    name: str
    origin: str  # its commit or its folder, since a name such as HEAD moves on
    rows: list[dict[str, Any]]
    provenance: dict[str, Any]
    read: Reader


def open_version(name: str) -> Version:
    """`name` is a results folder, a study's folder, a git revision or a DVC experiment."""
    with about(name):
        folders = [f for f in (Path(name), Path(name) / RESULTS) if (f / "scenes.csv").is_file()]
        origin, read = _open_folder(folders[0]) if folders else _open_revision(name)
        table, provenance = read("scenes.csv"), read("study.json")
        require(table and provenance, "it holds no results/scenes.csv and results/study.json")
        assert table and provenance
        try:
            rows = from_csv(table.decode("utf-8-sig"))
            return Version(name, origin, rows, json.loads(provenance), read)
        except (KeyError, ValueError, AttributeError) as error:
            raise InputError(
                f"its scenes.csv or study.json is not as unprism wrote it ({error})"
            ) from error


def _open_folder(folder: Path) -> tuple[str, Reader]:
    def read(path: str) -> bytes | None:
        return (folder / path).read_bytes() if (folder / path).is_file() else None

    written = datetime.fromtimestamp((folder / "scenes.csv").stat().st_mtime)
    return f"a folder of results from {written:%Y-%m-%d at %H:%M}", read


def _open_revision(revision: str) -> tuple[str, Reader]:
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException

    try:
        files = DVCFileSystem(".", rev=revision)
        commit = files.repo.scm.resolve_commit(files.repo.get_rev())
    except DvcException as error:
        raise InputError("it is no results folder, git revision or DVC experiment") from error

    def read(path: str) -> bytes | None:
        try:
            return bytes(files.read_bytes(f"{RESULTS}/{path}"))
        except (OSError, DvcException):
            return None

    subject = commit.message.partition("\n")[0]
    return f"commit {commit.hexsha[:10]} of {commit.commit_datetime:%Y-%m-%d}, “{subject}”", read
