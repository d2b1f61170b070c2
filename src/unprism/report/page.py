"""The self-contained HTML report."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from unprism.io.atomic import write_text
from unprism.report.previews import ERROR_TOP
from unprism.report.tables import Table

GENERATOR = '<meta name="generator" content="unprism">'
MOST_PREVIEWS = 240


def write_page(
    path: Path,
    title: str,
    rows: list[dict[str, Any]],
    tables: list[Table],
    notes: list[str],
    provenance: dict[str, Any],
    load: Callable[[dict[str, Any], str], bytes | None],
) -> None:
    """`load(row, name)` gives one of a run's stored files, or None if it is not at hand."""
    finished = [row for row in rows if row["status"] == "ok"]
    cases: dict[str, list[dict[str, Any]]] = {}
    for row in finished:
        if row["seed"] == finished[0]["seed"]:
            cases.setdefault(
                " / ".join(row[k] for k in ("dataset", "scene", "mask", "noise")), []
            ).append(row)
    shown, room = [], MOST_PREVIEWS
    for name, runs in cases.items():
        if room >= min(len(runs), MOST_PREVIEWS) and (case := _case(runs[:room], load)):
            shown.append({"name": name, "data": case})
            room -= len(case["runs"])
    if len(shown) < len(cases):
        notes = [*notes, f"Pictures are shown for {len(shown)} of {len(cases)} snapshots."]
    points = [
        {k: row[k] for k in ("method", "scene", "seconds", "psnr", "held_out_error")}
        for row in finished
    ]
    templates = Environment(
        loader=PackageLoader("unprism.report"), autoescape=True, trim_blocks=True
    )
    page = templates.get_template("page.html").render(
        title=title,
        tables=tables,
        notes=notes,
        failures=[row for row in rows if row["status"] != "ok"],
        cases=shown,
        points=points,
        error_top=ERROR_TOP,
        provenance=json.dumps(provenance, indent=2, ensure_ascii=False),
    )
    write_text(path, page)


def _case(
    runs: list[dict[str, Any]], load: Callable[[dict[str, Any], str], bytes | None]
) -> dict[str, Any] | None:
    truth, shown = None, []
    for row in runs:
        preview, scores = load(row, "preview.json"), load(row, "scores.json")
        if preview and scores:
            pictures = json.loads(preview)
            truth = truth or pictures["truth"]
            figures = {name: row[name] for name in ("method", "psnr", "held_out_error")}
            shown.append(
                pictures["result"] | figures | {"history": json.loads(scores).get("history", {})}
            )
    return {"truth": truth, "runs": shown} if shown else None
