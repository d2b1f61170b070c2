"""The rule `solve`, where the method is a researcher's own function."""

import random
import time

import numpy as np
import torch
from torch import Tensor

from unprism import lookup
from unprism.api.camera.record import recorded_camera
from unprism.api.capture import DETECTOR, INHERITED, measurements, with_dims
from unprism.api.reconstruct import versions
from unprism.calibration.noise import relative_error
from unprism.errors import about, require
from unprism.io.dataset import Arrays, make_dataset
from unprism.io.stores import KIND, read_store, write_store
from unprism.keys import key
from unprism.optics import View
from unprism.study.gpus import reserved_device
from unprism.study.memory import PeakMemory
from unprism.study.runs import OwnMethod, Run


def solve(run: Run, device_name: str) -> None:
    """Needs a process of its own: it seeds the global generators, and measures the memory."""
    assert run.own
    snapshot = read_store(run.snapshot.path)
    views = [measurement.views[0] for measurement in measurements(snapshot)]
    for seed_with in (random.seed, np.random.seed, torch.manual_seed):
        seed_with(int(run.labels["seed"]))
    with reserved_device(device_name) as reserved, PeakMemory() as memory:
        device = torch.device(reserved)
        cubes, seconds = zip(*(_timed(run.own, view, device) for view in views), strict=True)

    y = torch.stack([view.y for view in views])
    residual = y - torch.stack([v.operator.forward(x) for v, x in zip(views, cubes, strict=True)])
    x = torch.cat(cubes).numpy()
    if camera := recorded_camera(snapshot.attrs):
        x = camera.as_cube(x, snapshot.sizes["band"])
    arrays: Arrays = {
        "x": (("band", "row", "col"), x),
        "residual": with_dims(residual.numpy(), "shot", DETECTOR),
    }
    if "wavelength" in snapshot:
        arrays["wavelength"] = ("band",), snapshot["wavelength"].values
    error = relative_error(residual.nan_to_num(), y.nan_to_num(), y.isfinite())
    attrs = {name: snapshot.attrs[name] for name in INHERITED if name in snapshot.attrs}
    attrs |= {
        KIND: "cube",
        "parameters": {"function": run.own.function, "options": run.own.options},
        "seed": run.labels["seed"],
        "versions": versions(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "threads": torch.get_num_threads(),
        "seconds": sum(seconds),
        "peak_memory_mb": memory.megabytes,
        "fit": {"residual": float(error)},
        "measurement": key([snapshot[name].values for name in ("y", "mask", "offset")]),
    }
    write_store(run.cube, make_dataset(arrays, attrs))


def _timed(method: OwnMethod, view: View, device: torch.device) -> tuple[Tensor, float]:
    """The function gets copies, so it cannot change what its cube is judged against."""
    function = lookup.find(method.function, __package__)
    require(callable(function), f"{method.function!r} is not a function")
    y = view.y.to(device, copy=True)
    operator = view.operator.with_mask(view.operator.mask.to(device, copy=True))
    began = time.perf_counter()
    returned = function(y, operator, **method.options)
    if isinstance(returned, Tensor):
        returned = returned.detach().float().cpu().numpy()  # this waits for the GPU
    seconds = time.perf_counter() - began
    with about(method.function):
        require(
            isinstance(returned, np.ndarray),
            f"it must return a tensor or an array, not {type(returned).__name__}",
        )
        require(
            returned.shape == operator.cube_shape,
            f"its cube is {returned.shape}, but as (band, row, col) must be {operator.cube_shape}",
        )
        x = torch.from_numpy(returned.astype(np.float32, order="C"))
        require(x.isfinite().all(), "its cube holds NaN or infinite values")
    return x, seconds
