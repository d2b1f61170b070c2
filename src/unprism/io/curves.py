"""A spectrometer's curve, from the text file that its software saves."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unprism.data import Array
from unprism.errors import InputError, about, require
from unprism.io.lists import MISSING, NUMBER, counts_bands
from unprism.io.wavelengths import HEADING_UNITS, in_nanometres
from unprism.spectra import Curve

MOST_BYTES = 64 * 2**20
GROUPED = r"[-+]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?"
# Where two detectors meet, a few wavelengths may step back.
LEAST_SHARE_IN_ORDER = 0.9
FEWEST_ROWS = 3  # a header may hold a pair of numbers too


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]


def read_curves(path: Path) -> list[Curve]:
    """One for each column of values."""
    with about(path):
        rows = _table(_lines(path))
        columns = range(_wavelength_column(rows) + 1, max(len(row.cells) for row in rows))
    return [read_curve(path, index + 1) for index in columns]


def read_curve(path: Path, column: int | None = None) -> Curve:
    """The one table of numbers between any header and footer. `column` counts from 1."""
    with about(path):
        lines = _lines(path)
        rows = _table(lines)
        heading = "\n".join(lines[: rows[0].line - 1]).rstrip().rpartition("\n")[2]
        first = _wavelength_column(rows)
        wavelengths = _column(rows, first)
        require(
            not _counts_pixels(wavelengths),
            "its first column counts pixels; save the curve against wavelength",
        )
        values = _column(rows, _values_column(rows, first, column, heading))

        known = np.isfinite(values) & np.isfinite(wavelengths)
        require(known.sum() >= FEWEST_ROWS, f"it has fewer than {FEWEST_ROWS} values")
        wavelengths, values = wavelengths[known], values[known]
        steps = np.diff(wavelengths)
        in_order = max(np.mean(steps >= 0), np.mean(steps <= 0)) >= LEAST_SHARE_IN_ORDER
        require(
            in_order and wavelengths.min() > 0,
            f"column {first + 1} must hold the wavelengths, positive and rising or falling",
        )
        unit = re.search(HEADING_UNITS, heading.lower())
        in_nm = re.search(r"(?<![a-z])nm\b", heading.lower())
        wavelengths = in_nanometres(wavelengths, unit[1] if unit and not in_nm else "")
    order = np.argsort(wavelengths, kind="stable")
    return Curve(str(path), wavelengths[order], values[order])


def _lines(path: Path) -> list[str]:
    try:
        require(path.stat().st_size <= MOST_BYTES, f"it is past the limit of {MOST_BYTES} bytes")
        # Headers come in the instrument's own code page. Numbers are the same in all of them.
        return path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        raise InputError(str(error.strerror).lower()) from error


def _cells(line: str) -> list[str]:
    """Beside tabs, semicolons or bare spaces, a comma is a decimal comma."""
    line = line.strip()
    if separator := next((sign for sign in ";\t" if sign in line), None):
        cells = line.split(separator)
    elif re.fullmatch(r"[^\s,]+(,\d\S*)?(\s+[^\s,]+(,\d\S*)?)+", line):
        cells = line.split()
    else:
        cells = next(csv.reader([line], skipinitialspace=True), [])
    cells = [cell.strip(' \t"').replace("−", "-") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell.replace(",", ".")))


def _is_value(cell: str) -> bool:
    return _is_number(cell) or not cell or bool(re.fullmatch(MISSING, cell, re.IGNORECASE))


def _is_row(cells: list[str]) -> bool:
    """A number such as 1,234.5 counts, so that its row is refused and not taken for a footer."""
    if len(cells) < 2 or not (_is_number(cells[0]) or re.fullmatch(GROUPED, cells[0])):
        return False
    return _is_value(cells[1]) or bool(re.fullmatch(GROUPED, cells[1]))


def _table(lines: list[str]) -> list[_Row]:
    """Text inside the table is refused: passing over it could hide a second curve."""
    blocks: list[list[_Row]] = [[]]
    for number, line in enumerate(lines, 1):
        cells = _cells(line[:10_000].replace("\0", "?"))
        has_no_value = len(cells) == 1 and _is_number(cells[0]) and blocks[-1]
        if _is_row(cells):
            blocks[-1].append(_Row(number, cells))
        elif cells and not has_no_value:
            blocks.append([])
    tables = [block for block in blocks if len(block) >= FEWEST_ROWS]
    require(
        tables,
        "it holds no columns of wavelengths and values; save the curve as UTF-8 text or CSV, "
        "with one wavelength a line",
    )
    if len(tables) > 1:
        after = range(tables[0][-1].line, len(lines))
        index = next(index for index in after if _cells(lines[index]))
        raise InputError(
            f"line {index + 1} breaks its table of numbers: {lines[index].strip()[:40]!r}; "
            "correct it, or keep one curve in the file"
        )
    return tables[0]


def _wavelength_column(rows: list[_Row]) -> int:
    return 1 if len(rows[0].cells) > 2 and _counts_pixels(_column(rows, 0)) else 0


def _counts_pixels(numbers: Array) -> bool:
    return counts_bands(numbers) or counts_bands(numbers[::-1])


def _values_column(rows: list[_Row], first: int, chosen: int | None, heading: str) -> int:
    count = max(len(row.cells) for row in rows)
    choices = f"{first + 2} to {count}" if count > first + 2 else str(count)
    if chosen is not None:
        require(first + 1 < chosen <= count, f"it has values in column {choices}, not {chosen}")
        return chosen - 1
    headed = f", under {heading.strip()[:120]!r}" if heading else ""
    require(
        count == first + 2,
        f"it has values in columns {choices}{headed}; pick one with --reference-column",
    )
    return first + 1


def _column(rows: list[_Row], index: int) -> Array:
    cells = [row.cells[index] if index < len(row.cells) else "" for row in rows]
    has_points = any("." in cell for row in rows for cell in row.cells)
    for row, cell in zip(rows, cells, strict=True):
        # Among decimal points, the comma of 1,234 could only group thousands, or be a slip.
        unclear = has_points and "," in cell
        require(_is_value(cell) and not unclear, f"line {row.line}: {cell!r} is not a plain number")
    return np.array(
        [float(cell.replace(",", ".")) if _is_number(cell) else np.nan for cell in cells]
    )
