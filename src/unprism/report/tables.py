"""The field's usual table, scenes by methods, as Markdown and LaTeX."""

import re
from dataclasses import dataclass
from statistics import fmean
from typing import Any

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))

        cells = [[escape(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells]
        return "\n".join([escape(self.title), "", *lines, ""])

    def latex(self) -> str:
        def escape(text: str) -> str:
            return "".join(LATEX.get(sign, sign) for sign in " ".join(text.split()))

        head, *body, mean = (
            " & ".join(map(escape, row)) + r" \\" for row in (self.header, *self.rows)
        )
        columns = "l" + "c" * (len(self.header) - 1)
        start = [r"\begin{table}", r"\centering", rf"\caption{{{escape(self.title)}}}"]
        tabular = [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            head,
            r"\hline",
            *body,
            r"\hline",
            mean,
        ]
        return "\n".join([*start, *tabular, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def grouped(
    rows: list[dict[str, Any]], *labels: str
) -> dict[tuple[Any, ...], list[dict[str, Any]]]:
    groups: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault(tuple(row[label] for label in labels), []).append(row)
    return groups


def whole_mean(rows: list[dict[str, Any]], measure: str) -> float | None:
    """The mean over all of these runs, or None: never a mean over only those that worked."""
    values = [row[measure] for row in rows]
    return fmean(values) if values and None not in values else None


def scene_tables(rows: list[dict[str, Any]]) -> list[Table]:
    """One table for each data set, mask and noise level. Seeds are averaged."""
    tables = []
    for (dataset, mask, noise), runs in grouped(rows, "dataset", "mask", "noise").items():
        methods = list(grouped(runs, "method"))
        scenes = [(name, group) for (name,), group in grouped(runs, "scene").items()]
        body = [
            [name, *(_cell(grouped(group, "method").get(method, [])) for method in methods)]
            for name, group in [*scenes, ("mean", runs)]
        ]
        title = f"{dataset}, mask {mask}, noise {noise}: PSNR (dB) / SSIM"
        if noise == mask == "captured":
            title = f"{dataset}: error on held-out pixels"
        tables.append(Table(title, ["scene", *(method for (method,) in methods)], body))
    return tables


def _cell(runs: list[dict[str, Any]]) -> str:
    failed = sum(run["status"] != "ok" for run in runs)
    if failed:
        return "failed" if len(runs) == 1 else f"{failed} of {len(runs)} failed"
    if (psnr := whole_mean(runs, "psnr")) is not None:
        return f"{psnr:.2f} / {whole_mean(runs, 'ssim'):.3f}"
    error = whole_mean(runs, "held_out_error")
    return "-" if error is None else f"{error:.2%}"
