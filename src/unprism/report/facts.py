"""What was recorded of a cube or a study, as named lines that a person can read."""

from collections.abc import Iterable, Mapping
from typing import Any

from unprism.report.measures import MEASURES

Lines = list[tuple[str, str]]
UNIT_ENDINGS = {"_px2": " (px²)", "_px": " (px)", "_deg": " (°)", "_nm": " (nm)"}
HEADINGS = {
    "datasets": "Data set",
    "masks": "Mask",
    "noise": "Noise",
    "methods": "Method",
    "trainings": "Training",
}


def is_doubtful(record: Mapping[str, Any]) -> bool:
    return bool(record.get("verdict") and record["verdict"]["doubtful"])


def doubt(record: Mapping[str, Any]) -> str:
    """The causes, if the cube is doubtful."""
    return " ".join(record["verdict"]["causes"]) if is_doubtful(record) else ""


def doubts(records: Iterable[tuple[str, Mapping[str, Any]]]) -> Lines:
    """The name of each doubtful cube, with the causes."""
    return [(name, doubt(record)) for name, record in records if is_doubtful(record)]


def cube_facts(record: Mapping[str, Any]) -> list[tuple[str, Lines]]:
    """From a cube's attributes, or from a run's scores. Empty parts are left out."""
    scored = ("psnr", "ssim", "sam", "coverage", "seconds", "peak_memory_mb")
    parts = {
        "Result": {name: record.get(name) for name in ("preset", *scored)},
        "Fit": record.get("fit", {}),
        "Mask alignment": record.get("alignment", {}),
        "Bench": record.get("bench", {}),
    }
    named = {
        title: [_figure(name, value) for name, value in figures.items() if value is not None]
        for title, figures in parts.items()
    }
    if record.get("trained_on"):
        named["Result"].append(("Trained on this scene", "yes"))
    return [(title, lines) for title, lines in named.items() if lines]


def _figure(name: str, value: Any) -> tuple[str, str]:
    if name in MEASURES:
        return MEASURES[name].name, MEASURES[name].with_unit(value)
    for ending, unit in UNIT_ENDINGS.items():
        if name.endswith(ending):
            name = name.removesuffix(ending) + unit
    label = name.replace("_", " ")
    return label[:1].upper() + label[1:], f"{value:.4g}" if isinstance(value, float) else str(value)


def study_provenance(provenance: Mapping[str, Any]) -> dict[str, Lines]:
    """From study.json: a list for each data set, mask, noise level and method, and the rest."""
    parameters = provenance["parameters"]
    lists = {
        f"{heading} {name}": lines_of(settings)
        for part, heading in HEADINGS.items()
        for name, settings in parameters.get(part, {}).items()
    }
    lists["Study"] = lines_of({key: parameters[key] for key in parameters if key not in HEADINGS})
    for number, machine in enumerate(provenance.get("solved_with", []), 1):
        lists["Solved with" if number == 1 else f"Solved with ({number})"] = lines_of(machine)
    lists["Digests of the code"] = lines_of(provenance["code"])
    lists["Digests of the input files"] = lines_of(provenance["data"])
    return {title: lines for title, lines in lists.items() if lines}


def lines_of(settings: Mapping[str, Any], prefix: str = "") -> Lines:
    """Nested keys are joined by dots, as `--set` takes them. What is not set is left out."""
    lines = []
    for name, value in settings.items():
        if isinstance(value, Mapping):
            lines += lines_of(value, f"{prefix}{name}.")
        elif value not in (None, []):
            lines.append((f"{prefix}{name}", _plain(value)))
    return lines


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
