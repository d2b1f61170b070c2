"""Fills a page's viewer with a study's runs: one case for each snapshot."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from unprism.report.grids import shown_name
from unprism.report.previews import FORMAT, Preview
from unprism.report.tables import Row, grouped
from unprism.report.viewer import Panel, Viewer

# Gives one of a run's stored files by name, or None if it is not at hand.
Loader = Callable[[Row, str], bytes | None]
SNAPSHOT = ("dataset", "scene", "mask", "noise")
MOST_BYTES = 150_000_000  # no snapshot is added past this, so that the page stays quick to open


@dataclass
class RunViewer:
    viewer: Viewer = field(default_factory=Viewer)
    links: dict[tuple[str, ...], str] = field(default_factory=dict)  # to each snapshot's first case
    notes: list[str] = field(default_factory=list)


def run_viewer(rows: list[Row], load: Loader) -> RunViewer:
    finished = [row for row in rows if row["status"] == "ok"]
    seeds = grouped(finished, "seed")
    # Every scene's first seed comes before any second seed, in case the page fills up.
    snapshots = [runs for same in seeds.values() for runs in grouped(same, *SNAPSHOT).values()]
    shown, left_out, lost = RunViewer(), 0, 0
    for runs in snapshots:
        if shown.viewer.size > MOST_BYTES:
            left_out += 1
            continue
        labels = tuple(runs[0][label] for label in SNAPSHOT)
        name = " / ".join(labels[:2] if labels[2:] == ("captured", "captured") else labels)
        if len(seeds) > 1:
            name += f" / seed {runs[0]['seed']}"
        if names := _add_cases(shown.viewer, name, runs, load):
            shown.links.setdefault(labels, names[0])
        else:
            lost += 1
    for count, cause in (
        (left_out, f"the page has reached {MOST_BYTES / 1e6:.0f} MB"),
        (lost, "their files are not at hand, or are from an earlier release"),
    ):
        if count:
            shown.notes.append(f"{count} of {len(snapshots)} snapshots have no pictures: {cause}.")
    return shown


def _add_cases(viewer: Viewer, name: str, runs: list[Row], load: Loader) -> list[str]:
    """One case, unless the two sides of a comparison differ in their size or bands."""
    previews = [_preview(run, load) for run in runs]
    layouts = {json.dumps(preview["layout"]): preview for preview in previews if preview}
    names = []
    for first in layouts.values():
        panels = []
        for run, preview in zip(runs, previews, strict=True):
            if preview and preview["layout"] == first["layout"]:
                panels.append(viewer.cube_panel(shown_name(run), preview, run))
            elif not preview and (png := _picture(run, load)):
                panels.append(viewer.picture_panel(shown_name(run), png, run))
        names.append(viewer.add_case(name, first, [*_truth_panels(panels), *panels]))
    return names


def _preview(run: Row, load: Loader) -> Preview | None:
    try:
        preview = json.loads(load(run, "preview.json") or "")
    except (OSError, ValueError):
        return None
    return preview if preview.get("format") == FORMAT else None


def _picture(run: Row, load: Loader) -> bytes | None:
    try:
        return load(run, "srgb.png")
    except OSError:
        return None


def _truth_panels(panels: list[Panel]) -> list[Panel]:
    """The two sides of a comparison may have been scored against different data."""
    sides = {panel["truth"]: panel["side"] for panel in panels if "truth" in panel}
    if len(sides) == 1:
        sides = dict.fromkeys(sides)
    return [
        {"name": f"truth ({side})" if side else "truth", "side": side, "values": key}
        | {"is_truth": True}
        for key, side in sides.items()
    ]
