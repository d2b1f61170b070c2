"""The page's tables of scores and of changes, with the best and the worse marked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import stdev
from typing import Any, Protocol

from unprism.report.facts import is_doubtful
from unprism.report.measures import MEASURES, Measure
from unprism.report.tables import (
    TRAINED_ON,
    Row,
    complete_mean,
    for_means,
    grouped,
    mean_label,
    trained_on,
)

WITH_TRUTH = ("psnr", "ssim", "sam", "seconds")
WITHOUT_TRUTH = ("held_out_error", "residual", "seconds")
# A snapshot's data set, scene, mask and noise level, and the name under which the page shows it.
Links = Mapping[tuple[str, ...], str]


@dataclass(frozen=True)
class Cell:
    text: str
    kind: str = ""  # best, better, worse or failed
    note: str = ""
    link: str | None = None
    doubtful: bool = False


@dataclass(frozen=True)
class Grid:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    footer: list[Cell] | None = None


@dataclass(frozen=True)
class Scores:
    """Of one data set, mask and noise level. No mean ever crosses two of these."""

    title: str
    means: Grid
    by_scene: dict[str, Grid]  # by measure
    against_time: dict[str, Any]


class Change(Protocol):
    @property
    def group(self) -> tuple[str, ...]:
        """The data set, mask, noise level and method."""

    @property
    def metric(self) -> str: ...

    @property
    def scenes(self) -> dict[str, tuple[float, float]]: ...

    @property
    def means(self) -> tuple[float, float]: ...

    def interval(self) -> tuple[float, float] | None: ...


def shown_name(run: Row) -> str:
    """In a comparison, each method has a `side`."""
    return f"{run['method']} ({run['side']})" if "side" in run else str(run["method"])


def scores(rows: list[Row], links: Links) -> list[Scores]:
    groups = grouped(rows, "dataset", "mask", "noise")
    return [_scores(labels, runs, links) for labels, runs in groups.items()]


def _scores(labels: tuple[str, ...], runs: list[Row], links: Links) -> Scores:
    dataset, mask, noise = labels
    title = _group_title(*labels)
    methods: dict[str, list[Row]] = {shown_name(run): [] for run in runs}
    for run in for_means(runs):
        methods[shown_name(run)].append(run)
    measures: Sequence[str] = WITHOUT_TRUTH if noise == mask == "captured" else WITH_TRUTH
    if any(run["coverage"] is not None for run in runs):
        measures = (*measures, "coverage")

    by_scene = {}
    for measure in measures:
        body = []
        for (scene,), scene_runs in grouped(runs, "scene").items():
            columns = [[run for run in scene_runs if shown_name(run) == name] for name in methods]
            first = Cell(scene, link=links.get((dataset, scene, mask, noise)))
            body.append([first, *_ranked(columns, measure)])
        footer = [Cell(mean_label(runs)), *_ranked(list(methods.values()), measure)]
        header = ["scene", *methods]
        by_scene[measure] = Grid(f"{title}: {MEASURES[measure].label}", header, body, footer)
    means = _means(methods, measures)
    if seen := trained_on(runs):
        means = replace(means, title=f"{means.title}. Left out as {TRAINED_ON}: {', '.join(seen)}")
    return Scores(title, means, by_scene, _against_time(methods, measures[0]))


def _group_title(dataset: str, mask: str, noise: str) -> str:
    captured = noise == mask == "captured"
    return f"{dataset}, captured" if captured else f"{dataset}, mask {mask}, noise {noise}"


def _means(methods: dict[str, list[Row]], measures: Sequence[str]) -> Grid:
    columns = [_ranked(list(methods.values()), measure) for measure in measures]
    body = []
    for (name, runs), *cells in zip(methods.items(), *columns, strict=True):
        first = Cell(name, doubtful=any(map(is_doubtful, runs)))
        if cells[0].kind == "failed":  # once is enough
            cells[1:] = [Cell("–")] * (len(cells) - 1)
        cells = [
            replace(cell, note=_spread(runs, measure), doubtful=False)
            for cell, measure in zip(cells, measures, strict=True)
        ]
        body.append([first, *cells])
    everything = [run for runs in methods.values() for run in runs]
    scenes, seeds = (len(grouped(everything, label)) for label in ("scene", "seed"))
    title = f"Mean of {scenes} scenes" if scenes != 1 else "One scene"
    if seeds > 1:
        title += f", {seeds} seeds; ± is the standard deviation between seeds"
    return Grid(title, ["method", *(MEASURES[measure].label for measure in measures)], body)


def _spread(runs: list[Row], measure: str) -> str:
    means = [complete_mean(same_seed, measure) for same_seed in grouped(runs, "seed").values()]
    known = [mean for mean in means if mean is not None]
    if len(known) < max(2, len(means)):
        return ""
    return f"± {MEASURES[measure].text(stdev(known))}"


def _ranked(methods: list[list[Row]], name: str) -> list[Cell]:
    """Each method's mean. Those that print as the best one does are all marked."""
    measure = MEASURES[name]
    means = [complete_mean(runs, name) for runs in methods]
    merits = [
        measure.better * measure.rounded(mean)
        for runs, mean in zip(methods, means, strict=True)
        if mean is not None and not trained_on(runs)
    ]
    cells = []
    for runs, mean in zip(methods, means, strict=True):
        if failed := sum(run["status"] != "ok" for run in runs):
            text = "failed" if len(runs) == 1 else f"{failed} of {len(runs)} failed"
            cells.append(Cell(text, "failed"))
        elif mean is None:
            cells.append(Cell("–"))
        elif trained_on(runs):
            cells.append(Cell(measure.text(mean), note=TRAINED_ON))
        else:
            best = min(merits) < max(merits) == measure.better * measure.rounded(mean)
            doubtful = any(map(is_doubtful, runs))
            cells.append(Cell(measure.text(mean), "best" if best else "", doubtful=doubtful))
    return cells


def _against_time(methods: dict[str, list[Row]], quality: str) -> dict[str, Any]:
    def point(runs: list[Row]) -> dict[str, float | None]:
        score = complete_mean(runs, quality)
        return {
            "seconds": complete_mean(runs, "seconds"),
            "score": None if score is None else score * MEASURES[quality].factor,
        }

    series = [
        {
            "name": name,
            "method": runs[0]["method"],
            "side": runs[0].get("side"),
            "mean": point(runs),
            "runs": [point([run]) | {"scene": run["scene"]} for run in runs],
        }
        for name, runs in methods.items()
        if runs
    ]
    return {"label": MEASURES[quality].label, "series": series}


def mean_changes(changes: Sequence[Change]) -> list[Grid]:
    """One table for each data set, mask and noise level, with a row for each method."""
    tables: dict[str, list[list[Cell]]] = {}
    for change in changes:
        *labels, method = change.group
        title = f"{_group_title(*labels)}: {_judged_by(change)}"
        tables.setdefault(title, []).append(_mean_change(Cell(method), change))
    header = ["method", "before", "after", "change"]
    return [Grid(title, header, rows) for title, rows in tables.items()]


def scene_changes(change: Change, links: Links) -> Grid:
    dataset, mask, noise, method = change.group
    body = [
        _change_row(
            Cell(scene, link=links.get((dataset, scene, mask, noise))),
            MEASURES[change.metric],
            *pair,
        )
        for scene, pair in change.scenes.items()
    ]
    title = f"{method} on {_group_title(dataset, mask, noise)}: {_judged_by(change)}"
    header = ["scene", "before", "after", "change"]
    return Grid(title, header, body, _mean_change(Cell("mean"), change))


def _judged_by(change: Change) -> str:
    measure = MEASURES[change.metric]
    return f"{measure.label}, {'higher' if measure.better > 0 else 'lower'} is better"


def _mean_change(first: Cell, change: Change) -> list[Cell]:
    measure = MEASURES[change.metric]
    row = _change_row(first, measure, *change.means)
    interval = change.interval()
    if interval and any(interval):
        low, high = (measure.text(end, "+") for end in interval)
        row[-1] = replace(row[-1], note=f"95%: {low} to {high}")
    return row


def _change_row(first: Cell, measure: Measure, before: float, after: float) -> list[Cell]:
    gain = measure.better * measure.rounded(after - before)
    kind = "better" if gain > 0 else "worse" if gain < 0 else ""
    change = Cell(f"{measure.text(after - before, '+')} {kind}" if kind else "same", kind)
    return [first, Cell(measure.text(before)), Cell(measure.text(after)), change]
