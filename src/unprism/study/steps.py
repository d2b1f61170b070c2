"""The work of the light rules: measure, start and evaluate."""

import json
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from unprism.api.capture import capture, measurements
from unprism.api.evaluate import on_unit_scale
from unprism.data import Raster
from unprism.errors import about
from unprism.io.atomic import staged
from unprism.io.checkpoints import write_state
from unprism.io.outputs import write_picture
from unprism.io.stores import read_store, write_store
from unprism.metrics import Convention, score
from unprism.optics import Geometry
from unprism.report import pictures
from unprism.report.previews import preview
from unprism.solvers import Solver
from unprism.study.plan import Run, Shot
from unprism.study.sources import Digests


def measure(shot: Shot, output: Path, digests: Digests) -> None:
    mask = digests.read(shot.mask, "mask") if shot.mask else None
    if shot.simulation:
        snapshot = shot.simulation.run(digests.read(shot.source, "cube"), mask)
        if not shot.declared:
            snapshot = replace(snapshot, attrs=snapshot.attrs | {"noise_sigma": None})
    else:
        dataset, dark = shot.dataset, digests.read(shot.dark, "dark") if shot.dark else None
        listed = dataset.preparation.wavelengths
        wavelengths = None if listed is None else np.array(listed)
        raw = digests.read(shot.source, "snapshot")
        # Defaults must not override what a stored snapshot records.
        optics = dict(asdict(dataset.geometry).items() - asdict(Geometry()).items())
        snapshot = capture(raw, mask, optics, dark, dataset.files.saturation, wavelengths)
    write_store(output, snapshot)


def start(run: Run, output: Path) -> None:
    """The first x, Θ and b, and the mask's pose, for each shot. Always on the CPU."""
    assert run.settings
    with staged(output) as folder, about(run.shot.source.path):
        for index, measurement in enumerate(measurements(read_store(run.shot.path))):
            began = time.perf_counter()
            state = Solver(measurement, run.settings).start()
            write_state(folder / f"{index}.zarr", state, time.perf_counter() - began, run.name)


def evaluate(run: Run, output: Path, digests: Digests, convention: Convention) -> None:
    """Write the scores, an sRGB picture, and what the report shows of this run."""
    record: dict[str, Any] = {}
    result = None
    if run.foreign:
        estimate = digests.read(run.foreign, "cube")
    else:
        result = read_store(run.cube)
        estimate = Raster(result["x"], str(run.cube), result.get("wavelength"))
        record = {
            name: result.attrs[name] for name in ("seconds", "peak_memory_mb", "device", "versions")
        }
        record |= result.attrs["fit"]
        record["history"] = {
            name.removeprefix("history_"): [
                None if np.isnan(v) else float(f"{v:.4g}") for v in result[name]
            ]
            for name in result.arrays
            if name.startswith("history_")
        }
    x, truth, wavelengths = estimate.values, None, estimate.wavelengths
    if run.shot.simulation:
        # Another program's cube may be in the scene's own units, or normalised.
        preparation = run.shot.simulation.preparation
        scene = replace(preparation, normalize="none").apply(digests.read(run.shot.source, "cube"))
        if result:
            estimate = replace(estimate, attrs=result.attrs)
        top = float(scene.values.max()) if preparation.normalize == "max" else None
        x, truth, _ = on_unit_scale(estimate, scene, top)
        with about(run.shot.source.path):
            record |= asdict(score(x, truth, convention))
        wavelengths = scene.wavelengths
    video = run.shot.dataset.geometry.is_video
    with staged(output) as folder:
        write_picture(folder / "srgb.png", pictures.cube_picture(x, wavelengths, video))
        if result and not run.shot.simulation:
            write_picture(
                folder / "fit.png", pictures.fit_picture(read_store(run.shot.path), result)
            )
        (folder / "scores.json").write_text(json.dumps(record))
        (folder / "preview.json").write_text(json.dumps(preview(x, truth, wavelengths, video)))
