"""A study's input files, with digests of their contents that are remembered between runs."""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from unprism.data import Raster
from unprism.errors import InputError, require
from unprism.io.atomic import exclusive, write_text
from unprism.io.digests import file_digest
from unprism.io.formats import source_files
from unprism.io.read import Role, read
from unprism.io.readers.envi import envi_files
from unprism.keys.hashing import key
from unprism.scenes.builtin import PREFIX, builtin_scene
from unprism.study import WORK

# A file this young could change again within its clock's tick, so its digest is not remembered.
SETTLE_NS = 2 * 10**9


@dataclass(frozen=True)
class Source:
    """A file, a folder, or builtin:NAME@SIZE. `problem` says why it cannot be read now."""

    path: str
    digest: str
    variable: str | None = None
    band_axis: int | None = None
    problem: str = ""

    @classmethod
    def unreadable(cls, path: str, problem: str) -> "Source":
        return cls(path, "unreadable", problem=problem)

    @property
    def name(self) -> str:
        if self.builtin:
            return self.path.removeprefix(PREFIX).partition("@")[0]
        path = Path(self.path)
        return path.name if os.path.isdir(path) and path.suffix != ".zarr" else path.stem

    @property
    def builtin(self) -> bool:
        return self.path.startswith(PREFIX)

    @property
    def identity(self) -> tuple[str, str | None, int | None]:
        """All that decides the values that are read."""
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
        """A source that cannot be read is still planned: its jobs fail, and the others run."""
        if path.startswith(PREFIX):
            return Source(path, path)
        root = Path(path)
        try:
            files = [(_part_name(file, root), self.of_file(file)) for file in _readable_files(root)]
        except OSError as error:
            return Source.unreadable(path, str(error.strerror).lower())
        except InputError as error:
            return Source.unreadable(path, str(error))
        return Source(path, key(files), variable, band_axis)

    def of_file(self, file: Path) -> str:
        status = file.stat()
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        *known_stamp, digest = self.known.get(str(file), [None])
        if known_stamp != stamp:
            digest = file_digest(file)
            if time.time_ns() - status.st_ctime_ns > SETTLE_NS:
                self.known[str(file)] = [*stamp, digest]
                self.changed = True
        return str(digest)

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
        require(not source.problem, f"{source.path}: {source.problem}")
        raster = read(source.path, role, source.variable, source.band_axis)
        self.require_unchanged(source)
        return raster

    def require_unchanged(self, source: Source) -> None:
        unchanged = self.source(source.path).digest == source.digest
        require(unchanged, f"{source.path}: it changed while the study ran; run again")


def link_problem(path: Path) -> str:
    """Names a link on the way to `path` that leads nowhere, as when its drive is away."""
    for part in (path, *path.parents):
        if os.path.islink(part) and not os.path.exists(part):
            return f"{part} is a link to {os.readlink(part)}, which is not there"
    return ""


def _part_name(file: Path, root: Path) -> str:
    """Without the source's own name, so that moving it changes no key."""
    return file.relative_to(root).as_posix() if root in file.parents else file.suffix


def _readable_files(root: Path) -> list[Path]:
    """All files of a source. With one left out, it would pass for another source."""

    def fail(error: OSError) -> None:
        raise error

    links = [root]
    for folder, _, names in os.walk(root, onerror=fail) if root.is_dir() else ():
        parts = (os.path.join(folder, name) for name in names if not name.startswith("."))
        links += [Path(part) for part in parts if os.path.islink(part)]
    for link in links:
        if problem := link_problem(link):
            raise InputError(problem)
    lone_header = root.is_file() and root.suffix.lower() == ".hdr" and not envi_files(root)
    require(not lone_header, "there is no data file beside this ENVI header")
    return source_files(root) or [root]
