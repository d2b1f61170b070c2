"""The tidy table, one row a run, as CSV."""

import csv
import io
from typing import Any

LABELS = ("dataset", "scene", "mask", "noise", "method", "seed")
MEASURES = ("psnr", "ssim", "sam", "residual", "held_out_error", "seconds", "peak_memory_mb")
COLUMNS = (*LABELS, "status", *MEASURES, "error", "run", "snapshot", "cube", "scores")
# A spreadsheet would run text that starts so; a leading apostrophe keeps it text.
FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")


def to_csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for row in rows:
        cells = (row[column] for column in COLUMNS)
        writer.writerow(
            "'" + c if isinstance(c, str) and c.startswith(FORMULA) else c for c in cells
        )
    return text.getvalue()


def from_csv(text: str) -> list[dict[str, Any]]:
    return [
        {name: row[name].removeprefix("'") for name in COLUMNS}
        | {name: float(row[name]) if row[name] else None for name in MEASURES}
        | {"seed": int(row["seed"])}
        for row in csv.DictReader(io.StringIO(text, newline=""))
    ]
