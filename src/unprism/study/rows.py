"""The tidy table, one row a run, as CSV."""

import csv
import io
from typing import Any

Row = dict[str, Any]
LABELS = ("dataset", "scene", "mask", "noise", "method", "seed")
SCORES = ("psnr", "ssim", "sam", "psnr_cube", "residual", "held_out_error")
OF_ERROR_BARS = ("coverage", "error_in_widest", "error_in_worst")
MEASURES = (*SCORES, "seconds", "peak_memory_mb", *OF_ERROR_BARS)
COLUMNS = (
    *LABELS,
    "status",
    *MEASURES,
    "error",
    "doubt",
    "run",
    "snapshot",
    "measurement",
    "cube",
    "scores",
    "trained_on",
)
# Tables from unprism 0.2.0 lack these.
OPTIONAL_COLUMNS = {"psnr_cube": "", "measurement": "", "trained_on": "False", "doubt": ""}
OPTIONAL_COLUMNS |= dict.fromkeys(OF_ERROR_BARS, "")
# A spreadsheet would run text that starts so; a leading apostrophe keeps it text.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def to_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    writer.writerows([_as_text(row[column]) for column in COLUMNS] for row in rows)
    return text.getvalue()


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def from_csv(text: str) -> list[Row]:
    lines = csv.DictReader(io.StringIO(text, newline=""))
    return [_parse_row(OPTIONAL_COLUMNS | line) for line in lines]


def _parse_row(cells: dict[str, str]) -> Row:
    texts = {name: cells[name].removeprefix("'") for name in COLUMNS}
    numbers = {name: float(cells[name]) if cells[name] else None for name in MEASURES}
    trained_on = cells["trained_on"].lower() == "true"
    return texts | numbers | {"seed": int(cells["seed"]), "trained_on": trained_on}
