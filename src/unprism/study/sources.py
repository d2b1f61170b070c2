"""Finds a data set's files, and knows their contents' digests without rereading them."""

import glob
import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from natsort import natsorted

from unprism.data import Raster
from unprism.errors import InputError, require
from unprism.io.atomic import exclusive, write_text
from unprism.io.formats import source_files
from unprism.io.outputs import file_digest
from unprism.io.read import Role, read
from unprism.keys import key
from unprism.scenes.builtin import PAINTERS, PREFIX, builtin_scene
from unprism.study import WORK

# A file this young could change again within its clock's tick, so its digest is not remembered.
SETTLE_NS = 2 * 10**9


@dataclass(frozen=True)
class Source:
    path: str
    digest: str
    variable: str | None = None
    band_axis: int | None = None

    @property
    def name(self) -> str:
        path = Path(self.path.removeprefix(PREFIX).partition("@")[0] if self.builtin else self.path)
        return path.name if path.is_dir() and path.suffix != ".zarr" else path.stem

    @property
    def builtin(self) -> bool:
        return self.path.startswith(PREFIX)

    @property
    def identity(self) -> tuple[str, str | None, int | None]:
        return self.digest, self.variable, self.band_axis


class Digests:
    """SHA-256 of files, remembered by size, times and inode."""

    file = WORK / "digests.json"

    def __init__(self) -> None:
        self.known: dict[str, list[object]] = {}
        self.changed = False
        with suppress(OSError, ValueError):
            self.known = json.loads(self.file.read_bytes())

    def source(
        self, path: str, variable: str | None = None, band_axis: int | None = None
    ) -> Source:
        if path.startswith(PREFIX):
            return Source(path, path)
        root = Path(path)
        try:
            files = [
                (f.relative_to(root).as_posix() if root.is_dir() else f.suffix, self._of(f))
                for f in source_files(root)
            ]
        except OSError as error:
            return Source(path, str(error.strerror))  # its job will fail, and say why
        return Source(path, key(files), variable, band_axis)

    def _of(self, file: Path) -> object:
        status = file.stat()
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        *remembered, digest = self.known.get(str(file), [None])
        if remembered != stamp:
            digest = file_digest(file)
            if time.time_ns() - status.st_ctime_ns > SETTLE_NS:
                self.known[str(file)], self.changed = [*stamp, digest], True
        return digest

    def save(self) -> None:
        if self.changed:
            lock = exclusive(WORK / "digests.lock", self.file, wait=True)
            write_text(self.file, json.dumps(self.known))
            lock.release()

    def read(self, source: Source, role: Role) -> Raster:
        """Read a source, and make sure that it is still what its runs were named after."""
        if source.builtin:
            name, _, size = source.path.removeprefix(PREFIX).partition("@")
            return builtin_scene(name, int(size))
        raster = read(source.path, role, source.variable, source.band_axis)
        if self.source(source.path).digest != source.digest:
            raise InputError(f"{source.path}: it changed while the study ran; run again")
        return raster


def find(patterns: str | tuple[str, ...], size: int) -> list[str]:
    """The paths that the patterns match. A folder of cube files stands for those files."""
    found: list[str] = []
    for pattern in (patterns,) if isinstance(patterns, str) else patterns:
        if f"{pattern}:".lower().startswith(PREFIX):
            names = [name] if (name := pattern[len(PREFIX) :].lower()) else list(PAINTERS)
            found += [f"{PREFIX}{name}@{size}" for name in names]
            continue
        place = Path(pattern).expanduser()
        matches = (
            [place] if place.exists() else list(map(Path, glob.glob(str(place), recursive=True)))
        )
        if matches == [place] and place.is_dir() and place.suffix != ".zarr":
            matches = [path for path in place.iterdir() if _holds_cube(path)] or matches
        matches = [path for path in matches if not _is_companion(path)]
        require(matches, f"nothing matches {pattern!r}")
        found += natsorted(path.as_posix() for path in matches)
    return list(dict.fromkeys(found))


def _holds_cube(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".mat", ".npy", ".npz", ".h5", ".hdf5", ".hdr")


def _is_companion(path: Path) -> bool:
    """Hidden files, DVC's pointers, and ENVI data, for which its header stands."""
    pair = source_files(path) if path.is_file() else []
    return path.name.startswith(".") or path.suffix == ".dvc" or pair[1:] == [path]
