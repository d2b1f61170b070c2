"""The field's usual table, scenes by methods, as Markdown and LaTeX."""

import re
from dataclasses import dataclass
from statistics import fmean
from typing import Any

Row = dict[str, Any]
TRAINED_ON = "trained on"
MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]<>|&~$]|\b_|_\b")
# After a row's closing \\, LaTeX would take a bare [ or * as an option.
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        cells = [[_markdown_text(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells]
        return "\n".join([_markdown_text(self.title), "", *lines, ""])

    def latex(self) -> str:
        """The last row, which holds the means, is set off by a rule."""
        header, *body, last = (
            " & ".join(map(_latex_text, row)) + r" \\" for row in (self.header, *self.rows)
        )
        columns = "l" + "c" * (len(self.header) - 1)
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex_text(self.title)}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            header,
            r"\hline",
            *body,
            r"\hline",
            last,
            r"\hline",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def _markdown_text(text: str) -> str:
    return MARKDOWN_SIGNS.sub(r"\\\g<0>", " ".join(text.split()))


def _latex_text(text: str) -> str:
    return "".join(LATEX.get(sign, sign) for sign in " ".join(text.split()))


def grouped(rows: list[Row], *labels: str) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[label] for label in labels), []).append(row)
    return groups


def complete_mean(rows: list[Row], measure: str) -> float | None:
    """The mean over all of these runs, or None: never a mean over only those that worked."""
    values = [row[measure] for row in rows]
    return fmean(values) if values and None not in values else None


def for_means(rows: list[Row]) -> list[Row]:
    """Without the scenes that any method was trained on, so that all means cover the same scenes.

    If that leaves no scene of a data set, the methods that saw none of it keep their means.
    """
    counted = []
    for runs in grouped(rows, "dataset").values():
        scenes, methods = set(trained_on(runs, "scene")), set(trained_on(runs, "method"))
        new = [run for run in runs if run["scene"] not in scenes]
        counted += new or [run for run in runs if run["method"] not in methods]
    return counted


def trained_on(rows: list[Row], label: str = "scene") -> list[str]:
    """This label of the runs whose weights were trained on their scene."""
    return list(dict.fromkeys(row[label] for row in rows if row.get("trained_on")))


def mean_label(rows: list[Row]) -> str:
    return "mean of new scenes" if trained_on(rows) else "mean"


def scene_tables(rows: list[Row]) -> list[Table]:
    """One table for each data set, mask and noise level. Seeds are averaged."""
    tables = []
    for (dataset, mask, noise), runs in grouped(rows, "dataset", "mask", "noise").items():
        methods = list(dict.fromkeys(run["method"] for run in runs))
        body = [
            _table_row(scene, scene_runs, methods)
            for (scene,), scene_runs in grouped(runs, "scene").items()
        ]
        body.append(_table_row(mean_label(runs), for_means(runs), methods))
        if noise == mask == "captured":
            title = f"{dataset}: error on held-out pixels"
        else:
            title = f"{dataset}, mask {mask}, noise {noise}: PSNR (dB) / SSIM"
        tables.append(Table(title, ["scene", *methods], body))
    return tables


def _table_row(name: str, runs: list[Row], methods: list[str]) -> list[str]:
    by_method = grouped(runs, "method")
    return [name, *(_cell(by_method.get((method,), [])) for method in methods)]


def _cell(runs: list[Row]) -> str:
    failed = sum(run["status"] != "ok" for run in runs)
    if failed:
        return "failed" if len(runs) == 1 else f"{failed} of {len(runs)} failed"
    if (psnr := complete_mean(runs, "psnr")) is not None:
        mark = f" ({TRAINED_ON})" if trained_on(runs) else ""
        return f"{psnr:.2f} / {complete_mean(runs, 'ssim'):.3f}{mark}"
    error = complete_mean(runs, "held_out_error")
    return "-" if error is None else f"{error:.2%}"
