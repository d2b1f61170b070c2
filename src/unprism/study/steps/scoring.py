"""The rule `evaluate`: a run's scores, its sRGB picture, and what the report shows of it."""

import json
from dataclasses import replace
from typing import Any

import xarray

from unprism.api.evaluate import in_band_order, score_cube
from unprism.api.simulate import Simulation
from unprism.api.trained_on import is_among
from unprism.data import Raster, optional_values
from unprism.errors import require
from unprism.io.atomic import staged
from unprism.io.outputs import write_picture
from unprism.io.stores import read_store
from unprism.keys import key
from unprism.report import pictures
from unprism.report.previews import preview
from unprism.report.records import HISTORY, solve_record
from unprism.study.runs import Run
from unprism.study.sources import Digests

RECORDED = ("measurement", "peak_memory_mb", "device", "versions")


def evaluate(run: Run, digests: Digests) -> None:
    record: dict[str, Any] = {}
    images = {}
    std = residual = None
    if run.external:
        estimate = digests.read(run.external.source, "cube")
    else:
        result = read_store(run.cube)
        wavelengths = optional_values(result, "wavelength")
        estimate = Raster(result["x"].values, str(run.cube), wavelengths, attrs=result.attrs)
        record = _solve_record(result)
        std = optional_values(result, "x_std")
        if not run.snapshot.simulated:
            residual = result["residual"].values
            images["fit.png"] = pictures.fit_picture(read_store(run.snapshot.path), result)

    x, truth, wavelengths = estimate.values, None, estimate.wavelengths
    if isinstance(run.snapshot.recipe, Simulation):
        preparation = run.snapshot.recipe.preparation
        # The scene keeps its own units, since another program's cube may be in them.
        scene = digests.read(run.snapshot.source, "cube")
        if is_among(scene, preparation, estimate.attrs.get("trained_scenes", ())):
            record["trained_on"] = True
        scene = replace(preparation, normalize="none").apply(scene)
        require(
            x.shape == scene.values.shape,
            f"as (band, row, col), {estimate.name} is {x.shape}, "
            f"but the data set makes {scene.name} {scene.values.shape}",
        )
        scores = score_cube(
            estimate,
            scene,
            peak=float(scene.values.max()) if preparation.normalize == "max" else None,
            scale=run.external.scale if run.external else None,
            convention=run.convention,
            std=std,
        )
        record |= scores
        to_peak = scores["scale"] / scores["peak"]
        x = in_band_order(x, wavelengths, scene.wavelengths) * to_peak
        if std is not None:
            std = in_band_order(std, wavelengths, scene.wavelengths) * to_peak
        truth, wavelengths = scene.values / scores["peak"], scene.wavelengths
        if run.external:
            record["measurement"] = key(truth)

    video = run.snapshot.video
    images["srgb.png"] = pictures.cube_picture(x, wavelengths, video)
    with staged(run.scores) as folder:
        for name, image in images.items():
            write_picture(folder / name, image)
        (folder / "scores.json").write_text(json.dumps(record))
        shown = preview(x, truth, wavelengths, video, std, residual)
        (folder / "preview.json").write_text(json.dumps(shown))


def _solve_record(result: xarray.Dataset) -> dict[str, Any]:
    """What a solve cost, how well it fits its snapshot, and how it converged."""
    recorded = {name: result.attrs[name] for name in RECORDED}
    names = [name for name in map(str, result.data_vars) if name.startswith(HISTORY)]
    return recorded | solve_record(result.attrs, {name: result[name].values for name in names})
