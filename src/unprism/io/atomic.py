"""Writing so that a crash or a full disk leaves the old file or the new one, never half of one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from unprism.errors import UnprismError


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a hidden path of the same name to write; then move it, and any siblings, into place.

    Only one process may stage a given target at a time: see `exclusive`.
    """
    stage = target.with_name(f".{target.name}.partial")
    try:
        _put_back(stage / "old", target)  # a kill may have come between the two renames
        remove(stage)
        (stage / "new").mkdir(parents=True)
        yield stage / "new" / target.name
        for path in stage.rglob("*"):
            _sync(path)
        for path in sorted((stage / "new").iterdir()):
            _swap(path, target.with_name(path.name), stage / "old")
        _sync(target.parent)
    except OSError as error:
        # NumPy reports a short write without its cause.
        cause = error.strerror or f"the disk may be full ({error})"
        raise UnprismError(f"{target}: cannot write it: {cause}") from error
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _swap(new: Path, target: Path, aside: Path) -> None:
    try:
        if target.is_dir():  # a folder cannot be replaced in one step
            target.rename(aside)
        new.replace(target)
    finally:
        _put_back(aside, target)


def _put_back(aside: Path, target: Path) -> None:
    if aside.exists() and not target.exists():
        aside.rename(target)


def _sync(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_text(target: Path, text: str) -> None:
    with staged(target) as path:
        path.write_text(text, encoding="utf-8", newline="")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def exclusive(lock: Path, subject: object, wait: bool = False) -> FileLock:
    """Take a lock that the system drops when its process dies; `release()` drops it sooner."""
    held = FileLock(lock, thread_local=False)
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        held.acquire(timeout=-1 if wait else 0)
    except Timeout as error:
        raise UnprismError(f"{subject}: another run is writing it") from error
    except OSError as error:
        raise UnprismError(f"{subject}: cannot write it: {error.strerror}") from error
    return held


@contextmanager
def briefly_exclusive(lock: Path, subject: object) -> Iterator[None]:
    """Hold a lock for the block, and leave no lock file behind."""
    held = exclusive(lock, subject)
    try:
        yield
    finally:
        # Removed while held: a moment later it could be another run's. filelock turns down a lock
        # won on a removed file. Windows refuses to remove an open file; there, releasing does it.
        with suppress(OSError):
            lock.unlink()
        held.release()
