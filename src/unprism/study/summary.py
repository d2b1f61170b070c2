"""Gathers every run into the files under results/, and says what failed."""

import json
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from unprism.data import Bundle
from unprism.errors import UnprismError
from unprism.io.atomic import staged, write_text
from unprism.io.stores import KIND, check_store, write_store
from unprism.keys import code_key, key
from unprism.parameters import describe
from unprism.report.page import write_page
from unprism.report.tables import grouped, scene_tables, whole_mean
from unprism.study import RESULTS
from unprism.study.config import Config
from unprism.study.plan import Run, slug
from unprism.study.rows import LABELS, MEASURES, to_csv


def summarize(runs: list[Run], config: Config, logs: Path) -> None:
    varied = [
        name
        for name in LABELS
        if name in ("scene", "method") or len({r.labels[name] for r in runs}) > 1
    ]
    rows = [_row(run, varied, logs) for run in runs]
    tables, provenance = scene_tables(rows), _provenance(runs, rows, config)
    markdown = "\n".join(table.markdown() for table in tables)
    write_text(RESULTS / "scenes.csv", to_csv(rows))
    write_text(RESULTS / "metrics.json", _json(_metrics(rows)))
    write_text(RESULTS / "study.json", _json(provenance))
    write_text(RESULTS / "table.md", markdown)
    write_text(RESULTS / "table.tex", "\n".join(table.latex() for table in tables))
    write_store(RESULTS / "scores.zarr", labelled_arrays(rows))
    _copy_pictures(rows)
    write_page(RESULTS / "report.html", "unprism study", rows, tables, [], provenance, _stored)
    print(
        f"\n{markdown}\nPictures: {RESULTS / 'pictures'}/   Report: {RESULTS / 'report.html'}",
        flush=True,
    )
    failures = [f"  {row['run']}: {row['error']}" for row in rows if row["status"] != "ok"]
    if failures:
        raise UnprismError("\n".join([f"{len(failures)} of {len(rows)} runs failed:", *failures]))


def _json(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


def _stored(row: dict[str, Any], name: str) -> bytes:
    return (RESULTS / str(row["scores"]) / name).read_bytes()


def _row(run: Run, varied: list[str], logs: Path) -> dict[str, Any]:
    row: dict[str, Any] = dict.fromkeys(MEASURES) | run.labels
    row |= {
        "run": " / ".join(str(run.labels[name]) for name in varied),
        "snapshot": run.shot.name,
        "cube": run.cube.relative_to(RESULTS).as_posix() if run.settings else "",
        "scores": run.scores.relative_to(RESULTS).as_posix(),
    }
    if not run.scores.exists():
        steps = (run.shot.name, f"{run.name}.start", run.name, run.score_name)
        found = [
            log.read_text(encoding="utf-8")
            for name in steps
            if (log := logs / f"{name}.log").exists()
        ]
        return row | {
            "status": "failed",
            "error": next(filter(None, found), "its jobs did not finish"),
        }
    try:
        if run.settings:
            check_store(run.cube)
        scores = json.loads(_stored(row, "scores.json"))
    except UnprismError as error:
        return row | {"status": "failed", "error": f"{error}; delete it and run again"}
    except (OSError, ValueError):
        return row | {
            "status": "failed",
            "error": f"{run.scores} is damaged; delete it and run again",
        }
    return row | scores | {"status": "ok", "error": ""}


def _metrics(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Means by data set, mask, noise and method. A group with a failed run has none."""
    metrics: dict[str, Any] = {}
    for labels, runs in grouped(rows, "dataset", "mask", "noise", "method").items():
        level = metrics
        for label in labels:
            level = level.setdefault(label, {})
        means = {
            name: whole_mean(runs, name)
            for name in ("psnr", "ssim", "sam", "held_out_error", "seconds")
        }
        level |= {name: float(f"{mean:.5g}") for name, mean in means.items() if mean is not None}
        level |= {"runs": len(runs), "failed": sum(run["status"] != "ok" for run in runs)}
    return metrics


def _provenance(runs: list[Run], rows: list[dict[str, Any]], config: Config) -> dict[str, Any]:
    sources = {
        s for run in runs for s in (run.shot.source, run.shot.mask, run.shot.dark, run.foreign) if s
    }
    parameters = {
        "datasets": {name: describe(dataset) for name, dataset in config.datasets.items()},
        "masks": {name: describe(mask) for name, mask in config.masks.items()},
        "noise": {
            name: describe(noise) | {"declare": told}
            for name, (noise, told) in config.noise.items()
        },
        "methods": {
            name: {"preset": m.preset} | describe(m.settings) if m.settings else {"cubes": m.cubes}
            for name, m in config.methods.items()
        },
        "seeds": config.options.seeds,
        "convention": config.options.convention,
    }
    machines = {
        key(r["versions"], r["device"]): r["versions"] | {"device": r["device"]}
        for r in rows
        if "device" in r
    }
    return {
        "parameters": parameters,
        "data": dict(sorted((source.path, source.digest) for source in sources)),
        "code": {step: code_key(step) for step in ("simulate", "solve", "evaluate")},
        "solved_with": list(machines.values()),
    }


def labelled_arrays(rows: list[dict[str, Any]]) -> Bundle:
    """Every score on the grid of labels; NaN where there is no such run."""
    places = {name: {value: k for k, (value,) in enumerate(grouped(rows, name))} for name in LABELS}
    shape = [len(values) for values in places.values()]
    bands = max(len(row.get("psnr_per_band", ())) for row in rows)
    arrays = {name: (LABELS, np.full(shape, np.nan)) for name in MEASURES}
    per_band = {
        f"{name}_per_band": np.full([*shape, bands], np.nan, np.float32)
        for name in ("psnr", "ssim")
    }
    for row in rows:
        at = tuple(places[name][row[name]] for name in LABELS)
        for name in MEASURES:
            arrays[name][1][at] = row[name]
        for name, values in per_band.items():
            values[at][: len(row.get(name, ()))] = row.get(name, ())
    labels = {
        name: ((name,), np.array(list(places[name]), int if name == "seed" else object))
        for name in LABELS
    }
    banded = {name: ((*LABELS, "band"), values) for name, values in per_band.items()}
    return Bundle({**arrays, **banded, **labels}, {KIND: "scores"})


def _copy_pictures(rows: list[dict[str, Any]]) -> None:
    taken: Counter[str] = Counter()
    with staged(RESULTS / "pictures") as folder:
        folder.mkdir()
        for row in rows:
            name = "_".join(map(slug, row["run"].split(" / ")))[:200]
            taken[name.lower()] += 1
            name += f"_{taken[name.lower()]}" if taken[name.lower()] > 1 else ""
            for picture in (RESULTS / row["scores"]).glob("*.png"):
                shutil.copyfile(picture, folder / f"{name}.{picture.name}")
