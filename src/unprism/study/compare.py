"""What changed between two versions of a study, and whether it helped."""

import json
import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from unprism.errors import require
from unprism.io.outputs import is_own_page
from unprism.report.facts import study_provenance
from unprism.report.page import study_page
from unprism.report.tables import Table, complete_mean, grouped
from unprism.study.rows import LABELS, Row
from unprism.study.versions import Version

GROUP = ("dataset", "mask", "noise", "method")
MOST_RUNS_IN_A_NOTE = 8
SMALLEST_ERROR = 1e-8  # under float32's precision; it keeps the ratio of two errors finite


@dataclass(frozen=True)
class Change:
    """One data set, mask, noise level and method: each scene's score before and after."""

    group: tuple[str, ...]
    metric: str
    scenes: dict[str, tuple[float, float]]

    @property
    def title(self) -> str:
        return " / ".join(self.group)

    @property
    def means(self) -> tuple[float, float]:
        before, after = zip(*self.scenes.values(), strict=True)
        return fmean(before), fmean(after)

    @property
    def gain(self) -> float:
        """The mean improvement. Held-out error gains in dB, so one threshold serves PSNR and it."""
        pairs = self.scenes.values()
        if self.metric == "held_out_error":
            return fmean(_decibels(before) - _decibels(after) for before, after in pairs)
        rise = fmean(after - before for before, after in pairs)
        return -rise if self.metric == "sam" else rise

    @property
    def gain_text(self) -> str:
        unit = {"ssim": "", "sam": " degrees"}.get(self.metric, " dB")
        return f"{self.gain:+.4g}{unit}"

    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval of the mean change, paired by scene."""
        changes = [after - before for before, after in self.scenes.values()]
        if len(changes) < 2:
            return None
        if len(set(changes)) == 1:  # without any spread, the t statistic is undefined
            return changes[0], changes[0]
        from scipy.stats import ttest_rel  # takes longer to import than the rest of the command

        before, after = zip(*self.scenes.values(), strict=True)
        with warnings.catch_warnings(action="ignore"):  # about changes that are almost equal
            low, high = ttest_rel(after, before).confidence_interval()
        return float(low), float(high)

    def table(self) -> Table:
        digits = 4 if self.metric in ("ssim", "held_out_error") else 2
        rows = [
            [name, f"{before:.{digits}f}", f"{after:.{digits}f}", f"{after - before:+.{digits}f}"]
            for name, (before, after) in [
                *self.scenes.items(),
                (f"mean of {len(self.scenes)}", self.means),
            ]
        ]
        if interval := self.interval():
            low, high = interval
            rows[-1][-1] += f" (95% CI {low:+.{digits}f} to {high:+.{digits}f})"
        if self.metric == "held_out_error":
            rows[-1][-1] += f", a gain of {self.gain:+.2f} dB"
        return Table(f"{self.title}: {self.metric}", ["scene", "before", "after", "change"], rows)


class Comparison:
    def __init__(self, before: Version, after: Version, metric: str) -> None:
        self.before, self.after, self.metric = before, after, metric
        self.old, self.new = _finished_runs(before), _finished_runs(after)
        self.shared = [row for labels, row in self.new.items() if labels in self.old]
        new_scenes = [row for row in self.shared if not self._trained_on(row)]
        self.changes = [
            change
            for group, rows in grouped(new_scenes, *GROUP).items()
            if (change := self._change(group, rows)).scenes
        ]

    def _earlier(self, row: Row) -> Row:
        return self.old[_labels(row)]

    def _trained_on(self, row: Row) -> bool:
        return row["trained_on"] or self._earlier(row)["trained_on"]

    def _metric_of(self, row: Row) -> str:
        """Captures have no truth to be scored against."""
        return "held_out_error" if row["psnr"] is None else self.metric

    def _change(self, group: tuple[str, ...], rows: list[Row]) -> Change:
        metric, scenes = self._metric_of(rows[0]), {}
        for (scene,), seeds in grouped(rows, "scene").items():
            before = complete_mean([self._earlier(row) for row in seeds], metric)
            after = complete_mean(seeds, metric)
            if before is not None and after is not None:
                scenes[scene] = before, after
        return Change(group, metric, scenes)

    def _unscored(self) -> list[Row]:
        """Runs that lack the metric on either side, as a capture does with no held-out pixels."""
        return [
            row
            for row in self.shared
            if None in (row[self._metric_of(row)], self._earlier(row)[self._metric_of(row)])
        ]

    def edits(self) -> list[str]:
        """The parameters, data and code that differ."""
        lines = []
        for part in ("parameters", "data", "code"):
            old, new = self.before.provenance[part], self.after.provenance[part]
            lines += [f"{part}: {line}" for line in _differences(old, new)]
        return lines

    def caveats(self) -> list[str]:
        old, new = self.old, self.new
        # Newer code renames a snapshot, and another machine may change the last bits of its
        # values, so only a change in both tells. Tables from 0.2.0 have no digest of the values.
        differing, unknown = list[Row](), list[Row]()
        for row in self.shared:
            earlier = self._earlier(row)
            if row["snapshot"] == earlier["snapshot"]:
                continue
            if not (row["measurement"] and earlier["measurement"]):
                unknown.append(row)
            elif row["measurement"] != earlier["measurement"]:
                differing.append(row)
        trained_on = [row for row in self.shared if self._trained_on(row)]
        notes = [
            (f"only in {self.before.name}", [old[run] for run in old if run not in new]),
            (f"only in {self.after.name}", [new[run] for run in new if run not in old]),
            (f"failed in {self.before.name}", _failed_runs(self.before)),
            (f"failed in {self.after.name}", _failed_runs(self.after)),
            ("not compared, since a side lacks the score", self._unscored()),
            ("not compared, since a side was trained on the scene", trained_on),
            ("the two sides solved different measurements", differing),
            ("the measurements may differ, since their inputs or code do", unknown),
        ]
        return [f"{note} ({len(rows)} runs): {_list_runs(rows)}" for note, rows in notes if rows]

    def faults(self, least_gain: float) -> list[str]:
        """Why the gate fails. A run or score that was lost counts, or dropping it could pass."""
        faults = [
            f"{change.title}: {change.metric} gained {change.gain_text}, under {least_gain:g}"
            for change in self.changes
            if not change.gain >= least_gain  # NaN fails too
        ]
        before, after = self.before.name, self.after.name
        if lost := len(self.old) - len(self.shared):
            faults.append(f"{lost} runs of {before} are missing or failed in {after}")
        scored_before = [
            row
            for row in self._unscored()
            if self._earlier(row)[self._metric_of(self._earlier(row))] is not None
        ]
        if scored_before:
            faults.append(f"{len(scored_before)} runs have a score in {before} but not in {after}")
        if not self.changes:
            faults.append("the two sides have no scored run in common")
        return faults

    def text(self) -> str:
        lines = [f"{self.before.name} -> {self.after.name}", ""]
        lines += self.edits() or ["Parameters, data and code are the same."]
        lines += [f"NOTE: {caveat}" for caveat in self.caveats()]
        tables = [change.table().markdown() for change in self.changes]
        return "\n".join([*lines, "", *(tables or ["The two sides have no scored run in common."])])

    def write_page(self, path: Path) -> None:
        require(path.suffix.lower() == ".html", f"{path}: the page must end in .html")
        ours = not path.exists() or is_own_page(path)
        require(ours, f"{path}: it exists and unprism did not write it; choose another name")
        sides = {"before": self.before, "after": self.after}
        rows = [
            _stored_scores(version, row) | row | {"side": side, "run": f"{row['run']} ({side})"}
            for side, version in sides.items()
            for row in version.rows
        ]
        page = study_page(
            f"{self.before.name} → {self.after.name}",
            [row for same_method in grouped(rows, "method").values() for row in same_method],
            lambda row, name: sides[row["side"]].read(f"{row['scores']}/{name}"),
            self.changes,
        )
        page.lead = [(side, f"{version.name}, {version.origin}") for side, version in sides.items()]
        page.edits = self.edits() or ["Parameters, data and code are the same."]
        page.notes += self.caveats()
        page.provenance = {
            f"{version.name} ({side})": study_provenance(version.provenance)
            for side, version in sides.items()
        }
        page.write(path)


def _stored_scores(version: Version, row: Row) -> dict[str, Any]:
    """What the table lacks, such as the run's history. A clone may not have pulled it."""
    try:
        return json.loads(version.read(f"{row['scores']}/scores.json") or "")
    except ValueError:
        return {}


def _decibels(relative_error: float) -> float:
    return 20 * math.log10(max(relative_error, SMALLEST_ERROR))


def _labels(row: Row) -> tuple[Any, ...]:
    return tuple(row[label] for label in LABELS)


def _finished_runs(version: Version) -> dict[tuple[Any, ...], Row]:
    return {_labels(row): row for row in version.rows if row["status"] == "ok"}


def _failed_runs(version: Version) -> list[Row]:
    return [row for row in version.rows if row["status"] != "ok"]


def _list_runs(rows: list[Row]) -> str:
    names = [row["run"] for row in rows[:MOST_RUNS_IN_A_NOTE]]
    return "; ".join(names if len(names) == len(rows) else [*names, "..."])


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> list[str]:
    lines = []
    for name in old | new:
        if name not in old or name not in new:
            lines.append(f"{prefix}{name} was {'added' if name in new else 'removed'}")
        elif isinstance(old[name], dict) and isinstance(new[name], dict):
            lines += _differences(old[name], new[name], f"{prefix}{name}.")
        elif old[name] != new[name]:
            lines.append(f"{prefix}{name}: {old[name]} -> {new[name]}")
    return lines
