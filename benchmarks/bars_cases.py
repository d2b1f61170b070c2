"""Solves with error bars, in the conditions that they are fitted and checked in."""

import time
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

import unprism
from unprism.api.capture import measurements
from unprism.devices import solver_memory
from unprism.parameters import resolve
from unprism.solvers import Solver
from unprism.uncertainty.probes import Evidence, gather_evidence


@dataclass(frozen=True)
class Condition:
    options: dict[str, Any] = field(default_factory=dict)  # of `unprism.simulate`
    binary: bool = False  # a random binary mask, in place of the given one
    bands: int | None = None  # the scene is interpolated to this many


CONDITIONS = {
    "clean": Condition(),
    "30dB": Condition({"snr": 30}),
    "20dB": Condition({"snr": 20}),
    "shot-noise": Condition({"bits": 11}),
    "binary": Condition(binary=True),
    "binary-35dB": Condition({"snr": 35}, binary=True),
    "10-bands-up": Condition({"direction": "up", "step": 1, "snr": 40}, bands=10),
    "56-bands-left": Condition({"direction": "left", "step": 1}, bands=56),
    "bench": Condition({"snr": 40, "continuous": True, "blur": 0.6, "mask_shift": (0.3, 0.4)}),
    "2-shots": Condition({"shots": 2}),
    "4-shots-35dB": Condition({"shots": 4, "snr": 35}),
    "grey-camera": Condition({"side": "grey", "snr": 40}),
    "rgb-camera": Condition({"side": "rgb"}),
    "photo": Condition({"side": "photo", "snr": 40}),
    "video": Condition({"optics": "video"}, binary=True),
}


@dataclass(frozen=True)
class Case:
    evidence: Evidence
    error: Tensor  # in the evidence's units
    scale: float  # that unit over the scene's peak
    solve_seconds: float  # of CPU time
    probe_seconds: float


def parser(description: str | None) -> ArgumentParser:
    options = ArgumentParser(description=description)
    options.add_argument("--scenes", nargs="+", type=Path, required=True, help="files of cubes")
    options.add_argument("--mask", type=Path, help="without it, a random binary mask")
    options.add_argument("--rows", type=int, help="solve strips of this height, to save time")
    options.add_argument("--cache", type=Path, help="keep the solves in this folder, and use those")
    return options


def solved(
    scene: Path, preset: str, condition: str, options: Namespace, place: float = 0.5
) -> Case:
    """A strip lies at `place`: 0 is the scene's top, and 1 its bottom."""
    name = f"{scene.stem}.{preset}.{condition}.{options.rows or 'all'}.npz"
    if options.cache and (options.cache / name).exists():
        return _loaded(options.cache / name)
    chosen = CONDITIONS[condition]
    truth = unprism.load(scene).values
    truth /= truth.max()
    if chosen.bands:
        truth = ndimage.zoom(truth, (chosen.bands / len(truth), 1, 1), order=1)
    if options.rows:
        top = round(place * (truth.shape[1] - options.rows))
        truth = truth[:, top : top + options.rows]
    mask = None if chosen.binary else options.mask
    snapshot = unprism.simulate(truth, mask, band_axis=0, normalize="none", **chosen.options)
    (measurement,) = measurements(snapshot)

    with solver_memory():
        began = time.process_time()
        solver = Solver(measurement, resolve(preset, video=condition == "video"))
        state = solver.start()
        while state.round < solver.settings.rounds:
            state = solver.step(state)
        error = (solver.result(state).x - torch.tensor(truth)) / state.scale
        ended = time.process_time()
        evidence = gather_evidence(solver, state)
    # The evidence has only the bands that the solve found lit.
    lit = torch.arange(len(evidence.x)) + solver.look.first_band
    error = error[lit.clamp(0, len(error) - 1)]
    case = Case(evidence, error, state.scale, ended - began, time.process_time() - ended)
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
        rest = {name: value for name, value in vars(case).items() if name != "evidence"}
        np.savez(options.cache / name, **vars(evidence), **rest)
    return case


def region_errors(error: Tensor, std: Tensor, rows: int, cols: int) -> tuple[Any, Any]:
    """For each band of rectangles that tile the scene: its mean's error, and its mean bar."""
    errors, bars = (F.avg_pool2d(cube, (rows, cols)).flatten().numpy() for cube in (error, std))
    return abs(errors), bars


def _loaded(path: Path) -> Case:
    with np.load(path) as file:
        saved = {name: torch.tensor(a) if a.ndim else a.item() for name, a in file.items()}
    evidence = Evidence(**{name: saved.pop(name) for name in Evidence.__annotations__})
    return Case(evidence, **saved)
