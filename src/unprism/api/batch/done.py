"""Tells a capture that is done, by a hidden file that is written after its cube.

That file holds a key of the snapshot's bytes, the batch's options, and the cube's bytes.
"""

from pathlib import Path

from unprism.io.atomic import write_text
from unprism.io.digests import file_digest
from unprism.io.formats import source_files
from unprism.keys import key


def work_key(snapshot: Path, options_key: str | None) -> str | None:
    """None if this work cannot be told from other work. Then it is never done."""
    contents = options_key and _contents(snapshot)
    return key(contents, options_key) if contents else None


def is_done(output: Path, work: str | None) -> bool:
    try:
        return bool(work) and _mark_path(output).read_bytes() == _mark(output, work).encode()
    except OSError:
        return False


def mark_done(output: Path, work: str | None) -> None:
    if work:
        write_text(_mark_path(output), _mark(output, work))


def _mark(output: Path, work: str | None) -> str:
    return key(work, _contents(output))


def _mark_path(output: Path) -> Path:
    return output.with_name(f".{output.name}.done")


def _contents(path: Path) -> list[tuple[str, str]] | None:
    """A folder's names count, since they order its bands."""
    try:
        return [(file.name, file_digest(file)) for file in source_files(path)]
    except OSError:
        return None
