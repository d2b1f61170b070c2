"""What changed between two versions of a study, and whether it helped."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from scipy.special import stdtrit

from unprism.errors import require
from unprism.report.page import GENERATOR, write_page
from unprism.report.tables import Table, grouped, scene_tables, whole_mean
from unprism.study.rows import LABELS
from unprism.study.versions import Version

GROUP = ("dataset", "mask", "noise", "method")
HIGHER_IS_BETTER = {"psnr": True, "ssim": True, "sam": False, "held_out_error": False}
Row = dict[str, Any]


@dataclass(frozen=True)
class Change:
    """One data set, mask, noise level and method: each scene's score before and after."""

    title: str
    metric: str
    scenes: dict[str, tuple[float, float]]

    @property
    def differences(self) -> list[float]:
        return [after - before for before, after in self.scenes.values()]

    @property
    def gain(self) -> float:
        return fmean(self.differences) * (1 if HIGHER_IS_BETTER[self.metric] else -1)

    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval of the mean change, paired by scene."""
        count, mean = len(self.scenes), fmean(self.differences)
        if count < 2:
            return None
        half = float(stdtrit(count - 1, 0.975)) * stdev(self.differences) / count**0.5
        return mean - half, mean + half

    def table(self) -> Table:
        digits = 2 if self.metric in ("psnr", "sam") else 4
        before, after = (fmean(side) for side in zip(*self.scenes.values(), strict=True))
        pairs = [*self.scenes.items(), (f"mean of {len(self.scenes)}", (before, after))]
        rows = [
            [name, f"{a:.{digits}f}", f"{b:.{digits}f}", f"{b - a:+.{digits}f}"]
            for name, (a, b) in pairs
        ]
        span = self.interval()
        rows[-1][-1] += f" (95% CI {span[0]:+.{digits}f} to {span[1]:+.{digits}f})" if span else ""
        return Table(f"{self.title}: {self.metric}", ["scene", "before", "after", "change"], rows)


class Comparison:
    def __init__(self, before: Version, after: Version, metric: str) -> None:
        self.before, self.after, self.metric = before, after, metric
        self.old, self.new = (
            {tuple(row[name] for name in LABELS): row for row in side.rows if row["status"] == "ok"}
            for side in (before, after)
        )
        self.shared = [labels for labels in self.new if labels in self.old]
        groups = grouped([self.new[labels] for labels in self.shared], *GROUP)
        changes = (self._change(" / ".join(group), rows) for group, rows in groups.items())
        self.changes = [change for change in changes if change.scenes]

    def _change(self, title: str, rows: list[Row]) -> Change:
        metric = (
            "held_out_error" if rows[0]["psnr"] is None else self.metric
        )  # captures have no truth
        scenes = {}
        for (scene,), seeds in grouped(rows, "scene").items():
            earlier = [self.old[tuple(row[name] for name in LABELS)] for row in seeds]
            before, after = whole_mean(earlier, metric), whole_mean(seeds, metric)
            if before is not None and after is not None:
                scenes[scene] = before, after
        return Change(title, metric, scenes)

    def edits(self) -> list[str]:
        """The parameters, data and code that differ."""
        lines = []
        for part in ("parameters", "data", "code"):
            old, new = (side.provenance[part] for side in (self.before, self.after))
            lines += [f"{part}: {line}" for line in _differences(old, new)]
        return lines

    def caveats(self) -> list[str]:
        sides = {
            f"only in {self.before.name}": [
                row for k, row in self.old.items() if k not in self.new
            ],
            f"only in {self.after.name}": [row for k, row in self.new.items() if k not in self.old],
            **{
                f"failed in {v.name}": [r for r in v.rows if r["status"] != "ok"]
                for v in (self.before, self.after)
            },
            "the two sides solved different measurements": [
                self.new[k]
                for k in self.shared
                if self.new[k]["snapshot"] != self.old[k]["snapshot"]
            ],
        }
        return [
            f"{what} ({len(rows)} runs): "
            + "; ".join(row["run"] for row in rows[:8])
            + "; ..." * (len(rows) > 8)
            for what, rows in sides.items()
            if rows
        ]

    def faults(self, least_gain: float) -> list[str]:
        """Why the gate fails. A run that was lost counts too, or dropping it could pass."""
        faults = [
            f"{change.title}: {change.metric} gained {change.gain:+.4g}, under {least_gain:g}"
            for change in self.changes
            if change.gain < least_gain
        ]
        if lost := len(self.old) - len(self.shared):
            faults.append(
                f"{lost} runs of {self.before.name} are missing or failed in {self.after.name}"
            )
        return faults if self.changes else [*faults, "the two sides have no run in common"]

    def text(self) -> str:
        lines = [f"{self.before.name} -> {self.after.name}", ""]
        lines += self.edits() or ["Parameters, data and code are the same."]
        lines += [f"NOTE: {caveat}" for caveat in self.caveats()]
        tables = [change.table().markdown() for change in self.changes]
        return "\n".join([*lines, "", *(tables or ["The two sides have no run in common."])])

    def write_page(self, path: Path) -> None:
        require(path.suffix.lower() == ".html", f"{path}: the page must end in .html")
        ours = not path.exists() or GENERATOR.encode() in path.read_bytes()[:200]
        require(ours, f"{path}: it exists and unprism did not write it; choose another name")
        sides = {"before": self.before, "after": self.after}
        rows = [
            row | {"method": f"{row['method']} ({side})", "side": side}
            for side, version in sides.items()
            for row in version.rows
        ]
        write_page(
            path,
            f"{self.before.name} (before) and {self.after.name} (after)",
            rows,
            [change.table() for change in self.changes] + scene_tables(rows),
            self.edits() + self.caveats(),
            {side: version.provenance for side, version in sides.items()},
            lambda row, name: sides[row["side"]].read(f"{row['scores']}/{name}"),
        )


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
