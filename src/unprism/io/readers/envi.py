"""ENVI: a text header beside a file of raw values."""

import glob
import gzip
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unprism.data import Array
from unprism.errors import InputError, require
from unprism.io.attributes import decoded
from unprism.io.contents import Variable, Variables
from unprism.io.wavelengths import stored_wavelengths
from unprism.limits import MAX_TEXT_BYTES, check_size

USUAL_SUFFIXES = {".raw", ".img", ".dat", ".bil", ".bsq", ".bip", ""}
# What cameras, GIS programs and unprism leave under the same name, and is never the data.
OTHER_SUFFIXES = re.compile(
    r"\.(hdr|json|xml|txt|log|csv|sta|enp|ovr|prj|dvc|png|jpe?g|bmp|tiff?|mat|np[yz]|h5|nc)"
)
DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 6: "c8", 9: "c16"}
DATA_TYPES |= {12: "u2", 13: "u4", 14: "i8", 15: "u8"}
# The order of (b)ands, (r)ows and (c)olumns.
INTERLEAVES = {"bsq": "brc", "bil": "rbc", "bip": "rcb"}
ENTRY = re.compile(r"^([^=\n]+)=[ \t]*(\s*\{[^}]*\}|.*)", re.MULTILINE)


class Header:
    """A header's entries, by lower-case name."""

    def __init__(self, path: Path) -> None:
        require(
            path.stat().st_size <= MAX_TEXT_BYTES,
            f"the header is past the limit of {MAX_TEXT_BYTES} bytes",
        )
        # Only descriptions hold more than ASCII, in whatever encoding the camera's computer had.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        require(text.lstrip().upper().startswith("ENVI"), "an ENVI header must begin with ENVI")
        lines = [line for line in text.splitlines() if not line.lstrip().startswith(";")]
        self.entries = {
            " ".join(name.lower().split()): value.strip()
            for name, value in ENTRY.findall("\n".join(lines))
        }

    def text(self, name: str) -> str:
        return self.entries.get(name, "").strip("{} \t\n\"'")

    def numbers(self, name: str) -> list[float]:
        entry = self.entries.get(name, "")
        require(entry.count("{") == entry.count("}"), f"the header's {name!r} lacks its closing }}")
        try:
            return [float(item) for item in self.text(name).replace(",", " ").split()]
        except ValueError as error:
            raise InputError(f"the header's {name!r} must hold numbers ({error})") from error

    def integer(self, name: str, default: int | None = None) -> int:
        numbers = self.numbers(name)
        if not numbers and default is not None:
            return default
        require(numbers, f"the header lacks {name!r}")
        require(
            len(numbers) == 1 and numbers[0].is_integer() and numbers[0] >= 0,
            f"the header's {name!r} must be a whole number, not {self.text(name)!r}",
        )
        return int(numbers[0])


@dataclass(frozen=True)
class Layout:
    """Where the values lie in the data file."""

    shape: tuple[int, ...]
    band_axis: int
    dtype: np.dtype[Any]
    offset: int

    @classmethod
    def of(cls, header: Header) -> "Layout":
        names = {"r": "lines", "c": "samples", "b": "bands"}
        sizes = {axis: header.integer(name) for axis, name in names.items()}
        interleave = header.text("interleave").lower() or ("bsq" if sizes["b"] == 1 else "")
        require(interleave in INTERLEAVES, "the header's 'interleave' must be bsq, bil or bip")
        # Many cameras leave the byte order out; they are little-endian.
        data_type, byte_order = header.integer("data type"), header.integer("byte order", 0)
        require(data_type in DATA_TYPES, f"the header's 'data type' {data_type} is unknown")
        require(byte_order in (0, 1), "the header's 'byte order' must be 0 or 1")
        for name in ("major frame offsets", "minor frame offsets"):
            require(not any(header.numbers(name)), f"unprism does not read data with {name}")
        order = INTERLEAVES[interleave]
        return cls(
            tuple(sizes[axis] for axis in order),
            order.index("b"),
            np.dtype("<>"[byte_order] + DATA_TYPES[data_type]),
            header.integer("header offset", 0),
        )

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize


def envi_files(path: Path) -> list[Path]:
    """The header, and then whatever may be its data, given either; empty without a header."""
    if path.suffix.lower() != ".hdr":
        stems = (path, path.with_suffix(""))
        headers = [Path(f"{stem}{end}") for stem in stems for end in (".hdr", ".HDR")]
        return next(([header, path] for header in headers if header.is_file()), [])
    files = [
        file
        for file in sorted(path.parent.glob(glob.escape(path.stem) + "*"))
        if file.is_file()
        and path.stem in (file.name, file.stem, Path(file.name.removesuffix(".gz")).stem)
        and (file.name == path.stem or not OTHER_SUFFIXES.fullmatch(file.suffix.lower()))
    ]
    if len(files) > 1:
        with suppress(InputError, OSError):  # reading it will say what is wrong with the header
            size = Layout.of(Header(path)).end
            files = [file for file in files if file.stat().st_size == size] or files
    usual = [file for file in files if file.suffix.lower() in USUAL_SUFFIXES]
    return [path, *(usual or files)]


def envi(path: Path) -> Variables:
    header_file, *candidates = envi_files(path)
    header = Header(header_file)
    layout = Layout.of(header)
    check_size(layout.shape)
    require(candidates, "there is no data file beside this ENVI header")
    require(
        len(candidates) == 1,
        f"its data could be {' or '.join(file.name for file in candidates)}; give the data file",
    )
    data, bands = candidates[0], layout.shape[layout.band_axis]
    attrs: dict[str, Any] = {"data ignore value": header.numbers("data ignore value")}
    for name, entry in (("scale_factor", "data gain values"), ("add_offset", "data offset values")):
        if numbers := header.numbers(entry):
            require(
                len(numbers) in (1, bands),
                f"the header has {len(numbers)} {entry} for {bands} bands",
            )
            attrs[name] = np.reshape(numbers, [-1] + [1] * (2 - layout.band_axis))

    def load() -> Array:
        compressed = header.integer("file compression", 0) or data.suffix.lower() == ".gz"
        with gzip.open(data) if compressed else data.open("rb") as file:
            stored = file.read(layout.end)
            file.read(1)  # at its end, gzip compares the checksum
        require(
            len(stored) == layout.end,
            f"{data.name} is cut short: {len(stored)} of {layout.end} bytes",
        )
        values = np.frombuffer(stored, layout.dtype, offset=layout.offset)
        return decoded(values.reshape(layout.shape), attrs)

    wavelengths = stored_wavelengths(header.numbers("wavelength"), header.text("wavelength units"))
    return {"image": Variable(layout.shape, load, layout.band_axis, wavelengths)}
