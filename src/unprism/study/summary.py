"""Gathers every run into the files under results/, and says what failed."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from unprism.api.geometry import GeometryRequest, resolve_geometry
from unprism.errors import UnprismError
from unprism.io.atomic import write_text
from unprism.io.dataset import Arrays, make_dataset
from unprism.io.stores import KIND, verify_store, write_store
from unprism.keys import code_key, key
from unprism.parameters import describe
from unprism.report.facts import doubt, study_provenance
from unprism.report.page import study_page
from unprism.report.tables import complete_mean, for_means, grouped, scene_tables
from unprism.study import RESULTS
from unprism.study.config import Config, Dataset, PresetMethod
from unprism.study.gallery import GALLERY, update_gallery
from unprism.study.jobs import Job, jobs_of
from unprism.study.plan import STEP_MODULES
from unprism.study.rows import LABELS, MEASURES, OF_ERROR_BARS, Row, to_csv
from unprism.study.runs import Run

REPORT = RESULTS / "report.html"
AVERAGED = ("psnr", "ssim", "sam", "psnr_cube", "held_out_error", "seconds", *OF_ERROR_BARS)


def summarize(runs: list[Run], config: Config, config_copy: Path) -> tuple[str, str]:
    """Write the files. Returns the tables as text, and an account of any failed runs."""
    # A run is called by its scene, its method, and any other label that tells it from the rest.
    telling = [
        label
        for label in LABELS
        if label in ("scene", "method") or len({run.labels[label] for run in runs}) > 1
    ]
    rows = [_row(run, telling) for run in runs]
    tables, provenance = scene_tables(rows), _provenance(runs, rows, config)
    markdown = "\n".join(table.markdown() for table in tables)
    write_text(RESULTS / "scenes.csv", to_csv(rows))
    write_text(RESULTS / "metrics.json", _json(_metrics(rows)))
    write_text(RESULTS / "study.json", _json(provenance))
    write_text(RESULTS / "table.md", markdown)
    write_text(RESULTS / "table.tex", "\n".join(table.latex() for table in tables))
    write_store(RESULTS / "scores.zarr", labelled_arrays(rows))
    update_gallery(rows)
    page = study_page("unprism study", rows, _stored_file)
    page.provenance = {"Parameters, versions and digests": study_provenance(provenance)}
    page.write(REPORT)
    text = f"{markdown}\nPictures: {GALLERY}/   Report: {REPORT}"
    return text, _failures(runs, rows, config_copy)


def _json(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


def _stored_file(row: Row, name: str) -> bytes:
    return (RESULTS / str(row["scores"]) / name).read_bytes()


def _row(run: Run, telling_labels: list[str]) -> Row:
    row: Row = dict.fromkeys(MEASURES) | run.labels
    row |= {
        "run": " / ".join(str(run.labels[label]) for label in telling_labels),
        "snapshot": run.snapshot.name,
        "measurement": "",
        "trained_on": False,
        "cube": "" if run.external else run.cube.relative_to(RESULTS).as_posix(),
        "scores": run.scores.relative_to(RESULTS).as_posix(),
        "status": "failed",
        "doubt": "",
    }
    if not run.scores.exists() or not (run.external or run.cube.exists()):
        job = _failed_job(run)
        return row | {"error": job.logged_error() if job else "its jobs did not finish"}
    try:
        if not run.external:
            verify_store(run.cube)
        scores = json.loads(_stored_file(row, "scores.json"))
    except UnprismError as error:
        return row | {"error": f"{error}; delete it and run again"}
    except (OSError, ValueError):
        return row | {"error": f"{run.scores} is damaged; delete it and run again"}
    return row | scores | {"status": "ok", "error": "", "doubt": doubt(scores)}


def _failed_job(run: Run) -> Job | None:
    missing = (job for job in jobs_of(run) if not job.output.exists())
    return next((job for job in missing if job.logged_error()), None)


def _failures(runs: list[Run], rows: list[Row], config_copy: Path) -> str:
    failed = [(run, row) for run, row in zip(runs, rows, strict=True) if row["status"] != "ok"]
    lines = [f"{len(failed)} of {len(rows)} runs failed:"] if failed else []
    for run, row in failed:
        lines.append(f"  {row['run']}: {row['error']}")
        if job := _failed_job(run):
            lines += [f"    log: {job.log}", f"    rerun: {job.command(config_copy)}"]
    return "\n".join(lines)


def _metrics(rows: list[Row]) -> dict[str, Any]:
    """Means by data set, mask, noise and method. A group with a failed run has none."""
    metrics: dict[str, Any] = {}
    by = "dataset", "mask", "noise", "method"
    counted = grouped(for_means(rows), *by)
    for labels, runs in grouped(rows, *by).items():
        group = metrics
        for label in labels:
            group = group.setdefault(label, {})
        new = counted.get(labels, [])
        means = {name: complete_mean(new, name) for name in AVERAGED}
        group |= {name: float(f"{mean:.5g}") for name, mean in means.items() if mean is not None}
        group |= {"runs": len(runs), "failed": sum(run["status"] != "ok" for run in runs)}
        if len(new) < len(runs):
            group["not_in_means"] = len(runs) - len(new)
    return metrics


def _provenance(runs: list[Run], rows: list[Row], config: Config) -> dict[str, Any]:
    parameters = {
        "datasets": {
            name: _describe_dataset(dataset, config) for name, dataset in config.datasets.items()
        },
        "masks": {name: mask.model_dump() for name, mask in config.masks.items()},
        "noise": {
            name: describe(level.noise) | {"declare": level.declare}
            for name, level in config.noise.items()
        },
        "methods": _describe_methods(runs, config),
        "seeds": config.seeds,
        "convention": config.convention,
    }
    if config.trainings:
        parameters["trainings"] = {
            name: entry.model_dump(mode="json", exclude={"preparation"})
            | describe(entry.preparation)
            for name, entry in config.trainings.items()
        }
    machines = [row["versions"] | {"device": row["device"]} for row in rows if "device" in row]
    return {
        "parameters": parameters,
        "data": dict(sorted({(file.path, file.digest) for run in runs for file in run.sources})),
        "code": {step: code_key(module) for step, module in STEP_MODULES.items()},
        "solved_with": list({key(machine): machine for machine in machines}.values()),
    }


def _describe_dataset(dataset: Dataset, config: Config) -> dict[str, Any]:
    files = dataset.model_dump(exclude={"preparation", "optics"})
    for kind in ("scenes", "snapshots"):
        if len(files[kind]) == 1:
            (files[kind],) = files[kind]
    optics = config.optics_of(dataset)
    # What a capture's config leaves out, its own record decides.
    geometry = describe(resolve_geometry(GeometryRequest(**optics))) if dataset.scenes else optics
    return {"files": files, "preparation": describe(dataset.preparation), "geometry": geometry}


def _describe_methods(runs: list[Run], config: Config) -> dict[str, Any]:
    """Video has presets of its own, so beside spectral data a method is listed twice."""
    mixed = len({run.snapshot.video for run in runs}) > 1
    methods = {}
    for run in runs:
        name = str(run.labels["method"])
        if not isinstance(method := config.methods[name], PresetMethod):
            methods[name] = method.model_dump(exclude_none=True)
            continue
        name += " (video)" if mixed and run.snapshot.video else ""
        if run.solve and name not in methods:
            unseeded = replace(run.solve.settings, seed=0)  # the seeds are listed apart
            methods[name] = {"preset": run.solve.preset} | describe(unseeded)
            if run.solve.uncertainty:
                methods[name]["uncertainty"] = True
            if run.training:  # in place of the shipped weights, which the settings still name
                del methods[name]["prior"]["digest"]
                methods[name]["prior"]["weights"] = run.training.weights.as_posix()
    return methods


def labelled_arrays(rows: list[Row]) -> xarray.Dataset:
    """Every score on the grid of labels; NaN where there is no such run."""
    axes = {label: list(dict.fromkeys(row[label] for row in rows)) for label in LABELS}
    indices = {label: {value: k for k, value in enumerate(axes[label])} for label in LABELS}
    shape = [len(values) for values in axes.values()]
    bands = max(len(row.get("psnr_per_band", ())) for row in rows)
    totals = {name: np.full(shape, np.nan) for name in (*MEASURES, "trained_on")}
    per_band = {
        name: np.full([*shape, bands], np.nan, np.float32)
        for name in ("psnr_per_band", "ssim_per_band")
    }
    for row in rows:
        cell = tuple(indices[label][row[label]] for label in LABELS)
        for name, values in totals.items():
            values[cell] = row[name]
        for name, values in per_band.items():
            values[cell][: len(row.get(name, ()))] = row.get(name, ())
    arrays: Arrays = {name: (LABELS, values) for name, values in totals.items()}
    arrays |= {name: ((*LABELS, "band"), values) for name, values in per_band.items()}
    for label, names in axes.items():
        arrays[label] = (label,), np.array(names, int if label == "seed" else object)
    return make_dataset(arrays, {KIND: "scores"})
