"""From a snapshot to a cube, with its record of how it was made and how well it fits."""

import math
import platform
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray

from unprism.api import solve
from unprism.api.camera.record import CAMERA, recorded_camera
from unprism.api.capture import DETECTOR, INHERITED, measurements, with_dims
from unprism.api.contention import yielding_to_other_work
from unprism.api.progress import duration, progress_bar
from unprism.api.torch_defaults import torch_defaults
from unprism.api.views import ALSO, SIDE, measured_arrays, view_findings
from unprism.calibration.verdict import worst
from unprism.devices import choose_device, solver_memory
from unprism.io.atomic import remove
from unprism.io.checkpoints import Checkpoints
from unprism.io.dataset import Arrays, make_dataset
from unprism.io.records import STD
from unprism.io.stores import KIND
from unprism.keys import key, settings_key
from unprism.optics import Geometry
from unprism.parameters import build, describe
from unprism.priors.networks.paper_unet import PaperUnet
from unprism.solvers import Result, Settings, Solver, State
from unprism.solvers.methods import WithNetwork
from unprism.uncertainty import probe_steps, require_supported


@dataclass(frozen=True)
class Reconstruction:
    settings: Settings
    preset: str
    device: str = "auto"
    checkpoints: Path | None = None
    _: KW_ONLY
    uncertainty: bool = False
    keep_last_checkpoint: bool = False
    bar: bool = True
    quiet: bool = False

    @torch_defaults()
    def run(
        self, snapshot: xarray.Dataset, starts: Iterable[tuple[State, float]] = ()
    ) -> xarray.Dataset:
        """`starts` has each shot's first state and its seconds, if they were made beforehand."""
        starts = iter(starts)
        settings, shots, device = self.settings, measurements(snapshot), choose_device(self.device)
        work = len(shots) * sum(map(settings.work_in, range(settings.rounds)))
        if self.uncertainty:
            require_supported(settings, build(Geometry, snapshot.attrs["geometry"]))
            work += len(shots) * probe_steps(settings)
        results, stds, seconds = [], [], 0.0
        with (
            solver_memory(),
            yielding_to_other_work(),
            progress_bar(work, self.bar, self.quiet) as bar,
        ):
            on_cpu = device.type == "cpu"
            if (
                on_cpu
                and isinstance(settings, WithNetwork)
                and isinstance(settings.network, PaperUnet)
            ):
                needed = duration(len(shots) * solve.forecast(shots[0], settings))
                bar.say(f"the whole solve will take about {needed} on this CPU")
            checkpoints = self._checkpoints(snapshot)
            for index, shot in enumerate(shots):
                solver = Solver(shot, settings, device)
                keep = self.keep_last_checkpoint or index + 1 < len(shots)
                state, spent = solve.run(
                    solver, checkpoints.get(index), bar, next(starts, None), keep
                )
                results.append(solver.result(state))
                if self.uncertainty:
                    std, spent = solve.with_error_bars(
                        solver, state, spent, checkpoints.get(index), bar
                    )
                    stds.append(std.cpu())
                seconds += spent

        arrays, fits = _arrays(results), [result.fits[0] for result in results]
        if stds:
            arrays[STD] = ("band", "row", "col"), torch.cat(stds).numpy()
        if camera := recorded_camera(snapshot.attrs):
            for name, (dims, values) in arrays.items():
                if dims == ("band", "row", "col"):
                    arrays[name] = dims, camera.as_cube(values, snapshot.sizes["band"])
        if "wavelength" in snapshot:
            arrays["wavelength"] = ("band",), snapshot["wavelength"].values
        attrs = {name: snapshot.attrs[name] for name in INHERITED if name in snapshot.attrs}
        attrs |= {
            KIND: "cube",
            "preset": self.preset,
            "parameters": describe(settings),
            "seed": settings.seed,
            "versions": versions(),
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            "threads": torch.get_num_threads(),
            "seconds": seconds,
            "left_out": attrs.get("left_out", {}) | {"hot": sum(fit.hot_count for fit in fits)},
            "fit": _mean([fit.figures() for fit in fits]),
            "alignment": _mean([fit.alignment for fit in fits]),
            "bench": _mean([fit.bench for fit in fits]),
            "verdict": worst(fit.verdict for result in results for fit in result.fits).record(),
        }
        return make_dataset(arrays, attrs | view_findings(snapshot, results[0]))

    def discard_checkpoints(self, snapshot: xarray.Dataset) -> None:
        """Only this solve's: another, with other parameters, may still be worth resuming."""
        for checkpoints in self._checkpoints(snapshot).values():
            remove(checkpoints.folder)
        if self.checkpoints:
            with suppress(OSError):
                self.checkpoints.rmdir()

    def _checkpoints(self, snapshot: xarray.Dataset) -> dict[int, Checkpoints]:
        """By shot; none if this solve cannot be told from another."""
        parameters = self.checkpoints and settings_key(self.settings)
        if not (self.checkpoints and parameters):
            return {}
        inputs, records = measured_arrays(snapshot), ("geometry", "noise_sigma", "peak", CAMERA)
        known = [snapshot.attrs.get(name) for name in records]
        known += [snapshot.attrs[name] for name in (ALSO, SIDE) if name in snapshot.attrs]
        work, shots = key(inputs, known, parameters), math.prod(snapshot["y"].shape[:-2])
        return {shot: Checkpoints(self.checkpoints, key(work, shot)) for shot in range(shots)}


def _arrays(results: list[Result]) -> Arrays:
    """The shots' cubes end to end, their residual maps stacked, and their histories averaged."""
    x = torch.cat([result.x.cpu() for result in results])
    arrays: Arrays = {"x": (("band", "row", "col"), x.numpy())}
    maps = [result.fits[0].maps() for result in results]
    for name in maps[0]:
        stack = torch.stack([shot[name].cpu() for shot in maps])
        arrays[name] = with_dims(stack.numpy(), "shot", DETECTOR)
    for name in results[0].history[0]:
        values = [[record.get(name, np.nan) for record in result.history] for result in results]
        arrays[f"history_{name}"] = ("round",), np.mean(values, axis=0)
    return arrays


def _mean(records: list[dict[str, float]]) -> dict[str, float]:
    """Over all shots. One in which no dark level was found was solved with a level of zero."""
    names = dict.fromkeys(name for record in records for name in record)
    return {name: float(np.mean([record.get(name, 0.0) for record in records])) for name in names}


def versions() -> dict[str, Any]:
    found = {name: version(name) for name in ("unprism", "torch", "numpy", "zarr")}
    return found | {"python": platform.python_version()}
