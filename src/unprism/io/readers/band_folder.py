"""A folder with one picture for each band."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from unprism.data import Array
from unprism.errors import InputError, about, require
from unprism.io.contents import Variable, Variables
from unprism.io.wavelengths import stored_wavelengths

NUMBER = r"\d+(?:\.\d+)?"
Readers = Mapping[str, Callable[[Path], Variables]]


def band_folder(folder: Path, readers: Readers) -> Variables:
    files = _in_order(_largest_family(folder, readers))

    def band(file: Path) -> Variable:
        variable = next(iter(readers[file.suffix.lower()](file).values()))
        require(variable.rank <= 2, "it holds a cube, not one band")
        return variable

    with about(files[0].name):
        size = band(files[0]).shape

    def load() -> Array:
        bands: list[Array] = []
        depths = set()
        for file in files:
            with about(file.name):
                try:
                    picture = band(file)
                    require(picture.shape == size, f"its size differs from {files[0].name}'s")
                    bands.append(picture.load())
                except (OSError, RuntimeError) as error:
                    raise InputError(f"it is damaged or cut short ({error})") from error
                depths.add(bands[-1].dtype.itemsize)
                require(len(depths) == 1, f"its depth differs from {files[0].name}'s")
        return np.ma.stack(bands) if any(map(np.ma.isMaskedArray, bands)) else np.stack(bands)

    return {"bands": Variable((len(files), *size), load, 0, _named_wavelengths(files))}


def _largest_family(folder: Path, readers: Readers) -> list[Path]:
    """The most pictures whose names differ only in numbers."""
    families: dict[str, list[Path]] = {}
    for file in folder.iterdir():
        if file.suffix.lower() in readers and not file.name.startswith("."):
            families.setdefault(re.sub(NUMBER, "#", file.name.lower()), []).append(file)
    if not families:
        inner = [path for path in folder.iterdir() if path.is_dir() and path.name[0] != "."]
        inner = [path for path in inner if path.name != "__MACOSX"]
        # CAVE's archives unpack to a folder within a folder.
        require(len(inner) == 1, "the folder holds no band images")
        return _largest_family(inner[0], readers)
    ranked = sorted(families, key=lambda name: -len(families[name]))
    require(
        len(ranked) == 1 or len(families[ranked[0]]) > 2 * len(families[ranked[1]]),
        f"it is unclear which pictures are the bands: {', '.join(sorted(ranked)[:6])}; "
        "keep one numbered series in the folder",
    )
    return families[ranked[0]]


def _in_order(files: list[Path]) -> list[Path]:
    """Sorted by the numbers in their names. A count from 0 or 1 must have no gap."""
    columns = zip(*(re.findall(NUMBER, file.stem) for file in files), strict=True)
    varying = [_values(column) for column in columns if len(set(column)) > 1]
    if not varying:
        return sorted(files)
    counted = set(varying[-1])
    if min(counted) <= 1 and all(value.is_integer() for value in counted):
        first = int(min(counted))
        gaps = sorted(set(range(first, first + len(files))) - counted)
        require(not gaps, f"band image number {gaps[:1] and gaps[0]} is missing")
    return [files[index] for index in np.lexsort(varying[::-1])]


def _values(numbers: tuple[str, ...]) -> list[float]:
    """`450.5` is a decimal, but the dot in `scene1.8` to `scene1.12` only comes before a count."""
    wholes, _, fractions = zip(*(number.partition(".") for number in numbers), strict=True)
    if len(set(wholes)) == 1 and all(fractions):
        counts = [float(fraction) for fraction in fractions]
        # Decimals of unequal length, such as 0.45, 0.5 and 0.55, would leave long gaps.
        if len(set(map(len, fractions))) > 1 and max(counts) - min(counts) < 2 * len(counts):
            return counts
    return [float(number) for number in numbers]


def _named_wavelengths(files: list[Path]) -> Array | None:
    found = [re.search(rf"({NUMBER})[ _]?nm", file.stem.lower()) for file in files]
    numbers = [float(match[1]) for match in found if match]
    return stored_wavelengths(numbers, "nm") if len(set(numbers)) == len(files) else None
