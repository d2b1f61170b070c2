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
# What people and programs write where a value is missing. Spreadsheets begin theirs with #.
SPREADSHEET_ERROR = r"#(n/a|nv|(value|ref|num|null|div/0)!|name\?)"
MISSING = rf"[-+]?(nan|inf)|n/?a|n\.a\.?|null|none|missing|unknown|tbd|[-–—?]+|{SPREADSHEET_ERROR}"


def counts_bands(numbers: Array) -> bool:
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def list_text(source: str | os.PathLike[str]) -> str:
    """The list itself if it was typed, or else the text of the file that it names."""
    if isinstance(source, str) and is_typed(source):
        return source
    text = read_text(Path(source))
    require(
        not text.startswith("version https://git-lfs."),
        "it is a Git LFS pointer, not the list; fetch that with `git lfs pull`",
    )
    return text


def is_typed(text: str) -> bool:
    return bool(
        re.fullmatch(r"[\[(]?([-+\d.,;:\s]|(?<=\d)[eE](?=[-+\d])|nm|[uµμ]m|Å)+[\])]?", text.strip())
    )


def read_numbers(source: Any) -> Array:
    """From a sequence, typed text such as `450, 460` or `400:700:10`, or a text file."""
    if not isinstance(source, str | os.PathLike):
        values = np.asarray(source, np.float64).ravel()
    else:
        with about(source):
            values = _parse(list_text(source))
    require(0 < len(values) <= MAX_BANDS, f"a list must have 1 to {MAX_BANDS} numbers")
    require(np.isfinite(values).all(), "a list must hold finite numbers")
    return values


def _parse(text: str) -> Array:
    text = re.sub(r"(?<=[\d\s])(nm|[uµμ]m|å|px)\b|[\"'\[\]()]", "", text, flags=re.IGNORECASE)
    if span := re.fullmatch(rf"\s*({NUMBER}):({NUMBER}):({NUMBER})\s*", text):
        first, last, step = map(float, span.groups())
        require(step and 1 <= (last - first) / step < MAX_BANDS, "a range is first:last:step")
        return first + step * np.arange(int((last - first) / step + 1e-6) + 1)
    lines = ["" if _is_comment(line) else line.strip(" \t,;") for line in text.splitlines()]
    numeric = [line for line in lines if re.match(rf"{NUMBER}\s*([,;\s]|$)", line)]
    column = len(numeric) > 1 and all(
        re.fullmatch(r"\d{3,}(,\d+)?|0,\d+", line) for line in numeric
    )
    if column or any(re.search(r"[;\t]", line) for line in numeric):
        lines = [re.sub(r"(?<=\d),(?=\d)", ".", line) for line in lines]  # decimal commas
    rows: list[list[float]] = []
    numbered_rows = []
    for number, line in enumerate(lines, 1):
        cells = _cells(line)
        row = [float(cell) for cell in cells if re.fullmatch(NUMBER, cell)]
        # A title or header has words, and perhaps a stray number; a labelled row is mostly numbers.
        if len(row) == len(cells) or (row and line in numeric) or len(row) > max(2, len(cells) / 2):
            rows.append(row)
            numbered_rows.append(number)
            require(len(row) == len(rows[0]), f"line {number} lacks a number, or has one too many")
        else:
            require(not (rows and line), f"line {number} is not a number: {line[:40]!r}")
    require(rows, f"it holds no numbers, or too few among words: {text.strip()[:40]!r}")
    _check_first_value(lines, numbered_rows)
    if len(rows) == 1:
        return np.array(rows[0])
    table = np.array(rows)
    if table.shape[1] == 1:
        return table[:, 0]
    # Beside the values there may be a column, or a row, that only counts the bands.
    table = table.T if len(table) >= table.shape[1] else table
    kept = [line for line in table if not counts_bands(line)]
    require(len(kept) == 1, "it has several columns of numbers; keep only one")
    return np.asarray(kept[0])


def _is_comment(line: str) -> bool:
    line = line.lstrip()
    return line.startswith("#") and not re.match(SPREADSHEET_ERROR, line, re.IGNORECASE)


def _is_bad_value(cell: str) -> bool:
    """Tells a missing or mistyped number, such as `n/a` or `45O`, from a heading."""
    if re.fullmatch(NUMBER, cell):
        return False
    digits, letters = sum(map(str.isdigit, cell)), sum(map(str.isalpha, cell))
    return digits > letters or bool(re.fullmatch(MISSING, cell, re.IGNORECASE))


def _check_first_value(lines: list[str], numbered_rows: list[int]) -> None:
    """Nothing that stands where a value should may be passed over as a heading or a label."""
    first = numbered_rows[0]
    cells = _cells(lines[first - 1])
    if len(numbered_rows) == 1:
        places = [index for index, cell in enumerate(cells) if re.fullmatch(NUMBER, cell)]
        for index, cell in enumerate(cells):
            between = places[0] < index < places[-1] and index not in places
            require(
                not between and not _is_bad_value(cell), f"line {first}: {cell!r} is not a number"
            )
        return
    # In a table of several columns, a row with a bad value still has its other numbers.
    above = [number for number in range(1, first) if lines[number - 1]]
    if above and len(cells) == 1 and len(_cells(heading := lines[above[-1] - 1])) == 1:
        require(not _is_bad_value(heading), f"line {above[-1]} is not a number: {heading[:40]!r}")


def _cells(line: str) -> list[str]:
    return re.split(r"[,;\s]+", line)
