"""What the benchmarks share. It needs only torch and numpy."""

import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unprism.devices import solver_memory
from unprism.optics import Geometry, Measurement, Operator, View, random_mask
from unprism.scenes.builtin import builtin_scene
from unprism.solvers import Settings, Solver


def machine() -> str:
    info = Path("/proc/cpuinfo")
    names = (
        [line for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    cpu = names[0].split(": ")[1] if names else platform.processor()
    card = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return f"{cpu}, {torch.get_num_threads()} threads{card}, torch {torch.__version__}"


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began


def solve(measurement: Measurement, settings: Settings, device: str = "cpu") -> Tensor:
    with solver_memory():
        return Solver(measurement, settings, device).solve().x.cpu()


def cassi(x: Tensor, mask: Tensor) -> Operator:
    shape = len(x), x.shape[1], x.shape[2]
    return Geometry().optics.operator(shape, mask, Geometry())


def generated(size: int, bands: int) -> tuple[Tensor, Measurement]:
    x = torch.from_numpy(builtin_scene("leaves", size, bands).values)
    operator = cassi(x, random_mask((1, size, size)))
    return x, Measurement((View(operator.forward(x), operator),))


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
