"""The JSON file that keeps, beside an output, what a Zarr store would keep inside.

Its `sha256` lists the digests of the files that it describes, then of any others that unprism wrote
under this output's name. So a record is believed only for the very bytes it was written with.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unprism.data import Array
from unprism.errors import require
from unprism.io.atomic import write_text
from unprism.io.digests import file_digest

DIGESTS, MASK_DIGEST, WAVELENGTHS = "sha256", "mask_sha256", "wavelength"
STD, STD_DIGESTS = "x_std", "std_sha256"


@dataclass(frozen=True)
class Record:
    output: Path
    attrs: dict[str, Any]
    wavelengths: Array | None
    mask_digest: str | None
    std_digests: list[str] | None

    def mask(self) -> Array | None:
        """The mask that was written beside a snapshot, as (row, col) or (band, row, col)."""
        file = mask_path(self.output)
        if not (self.mask_digest and file.is_file()):
            return None
        require(
            file_digest(file) == self.mask_digest,
            f"its mask {file.name} has changed since it was written; "
            "restore it, or remove it and give --mask",
        )
        return np.load(file)

    def has_std(self) -> bool:
        """Whether the cube was written with error bars, and they are still beside it."""
        return bool(self.std_digests) and std_path(self.output).is_file()

    def checked_std_path(self) -> Path:
        files = data_paths(std_path(self.output))
        require(
            [file_digest(file) for file in files if file.is_file()] == self.std_digests,
            f"its error bars {files[0].name} have changed since they were written; "
            "restore them, or remove them",
        )
        return files[0]


def record_path(output: Path) -> Path:
    return output.with_name(output.name + ".json")


def mask_path(output: Path) -> Path:
    """In NumPy's format, but under a name that `*.npy` does not take for a snapshot."""
    return output.with_name(output.name + ".mask")


def std_path(output: Path) -> Path:
    """In the cube's own format, so that whatever opens the one opens the other."""
    return output.with_name(f"{output.stem}.std{output.suffix}")


def std_owner(file: Path) -> Path | None:
    """The cube whose record says that it has error bars of this name."""
    stem = file.stem.removesuffix(".std")
    cube = file.with_name(stem + (".hdr" if file.suffix == ".img" else file.suffix))
    return cube if stem != file.stem and file.is_file() and STD_DIGESTS in _entries(cube) else None


def own_std_files(output: Path) -> list[Path]:
    return [file for file in data_paths(std_path(output)) if claims(output, file)]


def data_paths(output: Path) -> list[Path]:
    return [output, output.with_suffix(".img")] if output.suffix.lower() == ".hdr" else [output]


def write_record(
    output: Path, staged: Path, attrs: dict[str, Any], wavelengths: Array | None
) -> None:
    """Describe the files at `staged`, which are about to replace those at `output`.

    The earlier files are listed too, so that a crash in between leaves none unclaimed.
    """
    digests = [file_digest(file) for file in data_paths(staged)]
    extras: dict[str, Any] = {}
    if mask_path(staged).exists():
        extras[MASK_DIGEST] = file_digest(mask_path(staged))
        digests.append(extras[MASK_DIGEST])
    if std_path(staged).exists():
        extras[STD_DIGESTS] = [file_digest(file) for file in data_paths(std_path(staged))]
        digests += extras[STD_DIGESTS]
    if wavelengths is not None:
        extras[WAVELENGTHS] = wavelengths.tolist()
    digests += [file_digest(file) for file in data_paths(output) if file.exists()]
    if claims(output, mask_path(output)):
        digests.append(file_digest(mask_path(output)))
    digests += [file_digest(file) for file in own_std_files(output)]
    write_text(record_path(output), json.dumps(attrs | extras | {DIGESTS: digests}, indent=1))


def read_record(path: Path) -> Record | None:
    """The record of these very files; None if there is none, or they have changed since."""
    output = path.with_suffix(".hdr") if path.suffix == ".img" else path
    attrs, files = _entries(output), data_paths(output)
    if not attrs or not all(file.is_file() for file in files):
        return None
    if set(map(file_digest, files)) != set(attrs.pop(DIGESTS)[: len(files)]):
        return None
    listed, mask_digest = attrs.pop(WAVELENGTHS, None), attrs.pop(MASK_DIGEST, None)
    wavelengths, std_digests = (
        None if listed is None else np.array(listed),
        attrs.pop(STD_DIGESTS, None),
    )
    return Record(output, attrs, wavelengths, mask_digest, std_digests)


def claims(output: Path, file: Path) -> bool:
    """Whether unprism wrote this file, as it is now, for this output."""
    entries = _entries(output)
    if not (entries and file.is_file()):
        return False
    return file == record_path(output) or file_digest(file) in entries[DIGESTS]


def _entries(output: Path) -> dict[str, Any]:
    """Empty unless the JSON file is one of ours."""
    try:
        entries = json.loads(record_path(output).read_bytes())
        return entries if "unprism_kind" in entries and isinstance(entries[DIGESTS], list) else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}
