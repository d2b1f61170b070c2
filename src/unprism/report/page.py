"""The self-contained HTML report."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from unprism.io.atomic import write_text
from unprism.report.previews import ERROR_TOP
from unprism.report.tables import Row, Table, grouped

GENERATOR = '<meta name="generator" content="unprism">'
MOST_PREVIEWS = 240  # each is inlined, and the page should stay quick to open
# Gives one of a run's stored files by name, or None if it is not at hand.
Loader = Callable[[Row, str], bytes | None]


def write_page(
    path: Path,
    title: str,
    rows: list[Row],
    tables: list[Table],
    notes: list[str],
    provenance: dict[str, Any],
    load: Loader,
) -> None:
    finished = [row for row in rows if row["status"] == "ok"]
    first_seed = [row for row in finished if row["seed"] == finished[0]["seed"]]
    snapshots = grouped(first_seed, "dataset", "scene", "mask", "noise")
    shown, room = [], MOST_PREVIEWS
    for labels, runs in snapshots.items():
        fits = room >= min(len(runs), MOST_PREVIEWS)
        if fits and (previews := _previews(runs[:room], load)):
            shown.append({"name": " / ".join(labels), "data": previews})
            room -= len(previews["runs"])
    if len(shown) < len(snapshots):
        notes = [*notes, f"Pictures are shown for {len(shown)} of {len(snapshots)} snapshots."]
    plotted = ("method", "scene", "seconds", "psnr", "held_out_error")
    templates = Environment(
        loader=PackageLoader("unprism.report"), autoescape=True, trim_blocks=True
    )
    page = templates.get_template("page.html").render(
        title=title,
        tables=tables,
        notes=notes,
        failures=[row for row in rows if row["status"] != "ok"],
        cases=shown,
        points=[{name: row[name] for name in plotted} for row in finished],
        error_top=ERROR_TOP,
        provenance=json.dumps(provenance, indent=2, ensure_ascii=False),
    )
    write_text(path, page)


def _previews(runs: list[Row], load: Loader) -> dict[str, Any] | None:
    """The pictures of one snapshot's truth and of each run on it, leaving out any that are lost."""
    truth, shown = None, []
    for row in runs:
        try:
            pictures = json.loads(load(row, "preview.json") or "")
            history = json.loads(load(row, "scores.json") or "").get("history", {})
        except (OSError, ValueError):
            continue
        truth = truth or pictures["truth"]
        figures = {name: row[name] for name in ("method", "psnr", "held_out_error")}
        shown.append(pictures["result"] | figures | {"history": history})
    return {"truth": truth, "runs": shown} if shown else None
