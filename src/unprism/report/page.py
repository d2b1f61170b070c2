"""The self-contained HTML page, for a study, a comparison or any cubes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader

from unprism.io.atomic import staged
from unprism.report import grids
from unprism.report.facts import Lines, doubts
from unprism.report.measures import MEASURES
from unprism.report.run_viewer import Loader, run_viewer
from unprism.report.tables import Row
from unprism.report.viewer import Viewer

# Each uses only those before it.
SCRIPTS = (
    "dom",
    "cube",
    "state",
    "colours",
    "charts",
    "against_time",
    "convergence",
    "spectra",
    "facts",
    "layers",
    "pointer",
    "tiles",
    "controls",
    "main",
)


@dataclass
class Page:
    title: str
    viewer: Viewer
    lead: Lines = field(default_factory=list)
    failures: Lines = field(default_factory=list)
    doubts: Lines = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)
    mean_changes: list[grids.Grid] = field(default_factory=list)
    scene_changes: list[grids.Grid] = field(default_factory=list)
    scores: list[grids.Scores] = field(default_factory=list)
    provenance: dict[str, dict[str, Lines]] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        templates = Environment(
            loader=PackageLoader("unprism.report"), autoescape=True, trim_blocks=True
        )
        templates.policies["json.dumps_kwargs"] = {"sort_keys": False}
        measures = {name: MEASURES[name].label for each in self.scores for name in each.by_scene}
        parts = templates.get_template("page.html").generate(
            page=self,
            measures=measures,
            scripts=SCRIPTS,
            plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
        )
        with staged(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
            file.writelines(parts)


def study_page(
    title: str, rows: list[Row], load: Loader, changes: Sequence[grids.Change] = ()
) -> Page:
    """Each row holds a run's labels and all that its scores.json does."""
    shown = run_viewer(rows, load)
    return Page(
        title,
        shown.viewer,
        failures=[(row["run"], row["error"]) for row in rows if row["status"] != "ok"],
        doubts=doubts((row["run"], row) for row in rows),
        notes=shown.notes,
        mean_changes=grids.mean_changes(changes),
        scene_changes=[grids.scene_changes(change, shown.links) for change in changes],
        scores=grids.scores(rows, shown.links),
    )
