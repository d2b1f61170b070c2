"""Lists of numbers as people type them or save them from a spreadsheet."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from unprism.data import Array
from unprism.errors import about, require
from unprism.io.text import read_text
from unprism.limits import MAX_BANDS

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def read_wavelengths(source: Any) -> Array:
    """Wavelengths in nm, from `read_numbers`. Values all under 30 are taken as micrometres."""
    numbers = read_numbers(source)
    values = in_nanometres(numbers)
    steps = np.diff(values)
    with about(source if isinstance(source, str | os.PathLike) else "wavelengths"):
        require(not _counts_bands(numbers), "these are band numbers, not wavelengths")
        require(values.min() > 0, "wavelengths must be positive")
        require((steps > 0).all() or (steps < 0).all(), "wavelengths must rise or fall throughout")
    return values


def _counts_bands(numbers: Array) -> bool:
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def in_nanometres(values: Array) -> Array:
    return np.round(values * 1000, 6) if values.size and values.max() < 30 else values


def is_typed(text: str) -> bool:
    return bool(
        re.fullmatch(r"[\[(]?([-+\d.,;:\s]|(?<=\d)[eE](?=[-+\d])|nm|[uµ]m)+[\])]?", text.strip())
    )


def read_numbers(source: Any) -> Array:
    """From a sequence, typed text such as `450, 460` or `400:700:10`, or a text file."""
    if not isinstance(source, str | os.PathLike):
        values = np.asarray(source, np.float64).ravel()
    else:
        with about(source):
            typed = isinstance(source, str) and is_typed(source)
            values = _parse(str(source) if typed else read_text(Path(source)))
    require(0 < len(values) <= MAX_BANDS, f"a list must have 1 to {MAX_BANDS} numbers")
    require(np.isfinite(values).all(), "a list must hold finite numbers")
    return values


def _parse(text: str) -> Array:
    text = re.sub(r"(?<=[\d\s])(nm|[uµμ]m|px)\b|[\"'\[\]()]", "", text, flags=re.IGNORECASE)
    if span := re.fullmatch(rf"\s*({NUMBER}):({NUMBER}):({NUMBER})\s*", text):
        first, last, step = map(float, span.groups())
        require(step and 1 <= (last - first) / step < MAX_BANDS, "a range is first:last:step")
        return first + step * np.arange(int((last - first) / step + 1e-6) + 1)
    lines = [line.strip(" \t,;") for line in text.splitlines() if not line.lstrip().startswith("#")]
    numeric = [line for line in lines if re.match(rf"{NUMBER}\s*([,;\s]|$)", line)]
    column = len(numeric) > 1 and all(
        re.fullmatch(r"\d{3,}(,\d+)?|0,\d+", line) for line in numeric
    )
    if column or any(re.search(r"[;\t]", line) for line in numeric):
        lines = [re.sub(r"(?<=\d),(?=\d)", ".", line) for line in lines]  # decimal commas
    rows: list[list[float]] = []
    for number, line in enumerate(lines, 1):
        cells = re.split(r"[,;\s]+", line)
        row = [float(cell) for cell in cells if re.fullmatch(NUMBER, cell)]
        # A title or header has words, and perhaps a stray number; a labelled row is mostly numbers.
        if len(row) == len(cells) or (row and line in numeric) or len(row) > max(2, len(cells) / 2):
            rows.append(row)
            require(len(row) == len(rows[0]), f"line {number} lacks a number, or has one too many")
        else:
            require(not (rows and line), f"line {number} is not a number: {line[:40]!r}")
    require(rows, "it holds no numbers")
    if len(rows) == 1:
        return np.array(rows[0])
    table = np.array(rows)
    if table.shape[1] == 1:
        return table[:, 0]
    # Beside the values there may be a column, or a row, that only counts the bands.
    table = table.T if len(table) >= table.shape[1] else table
    kept = [line for line in table if not _counts_bands(line)]
    require(len(kept) == 1, "it has several columns of numbers; keep only one")
    return np.asarray(kept[0])
