"""Solver states in Zarr, one folder for each combination of inputs and parameters."""

import warnings
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import torch

from unprism.calibration import Calibration
from unprism.calibration.side_camera import SideCalibration
from unprism.errors import InputError, require
from unprism.io.atomic import remove
from unprism.io.dataset import make_dataset
from unprism.io.stores import KIND, check_store, read_store, write_store
from unprism.optics.bench import Bench
from unprism.optics.resampling import Placement
from unprism.solvers import State
from unprism.solvers.network import NetworkState

DIMENSIONS = {3: ("band", "row", "col"), 2: ("detector_row", "detector_col")}
# Where a field's array has another name than the field.
STORED_NAMES = {"variance": "noise"}
# What a checkpoint of format 1 holds.
ONE_IDEAL_SHOT = {"bench": {}, "exposure": 1.0}


def write_state(path: Path, state: State, seconds: float, key: str) -> None:
    tensors = {"theta": torch.zeros(0)}
    parts: list[tuple[object, str]] = [(state, ""), (state.network, "")]
    parts += [(found, _suffix(shot)) for shot, found in enumerate(state.calibrations)]
    for part, suffix in parts:
        for name, value in vars(part).items() if part else ():
            if isinstance(value, torch.Tensor):
                tensors[STORED_NAMES.get(name, name) + suffix] = value
    arrays = {
        name: (_dimensions(name, tensor, state.x), tensor.cpu().numpy())
        for name, tensor in tensors.items()
    }
    attrs: dict[str, Any] = {
        "round": state.round,
        "scale": state.scale,
        "history": list(state.history),
        "shots": [
            {"bench": asdict(found.bench), "exposure": found.exposure}
            for found in state.calibrations
        ],
    }
    if state.side:
        attrs["side"] = asdict(state.side)
    attrs |= {KIND: "checkpoint", "key": key, "seconds": seconds}
    write_store(path, make_dataset(arrays, attrs))


def _suffix(shot: int) -> str:
    return f"_{shot + 1}" if shot else ""


def _dimensions(name: str, tensor: torch.Tensor, x: torch.Tensor) -> tuple[str, ...]:
    if tensor.ndim == 3 and tensor.shape != x.shape:
        return "shot", *DIMENSIONS[2]
    if name == "adam":
        return "moment", "theta_index"
    return DIMENSIONS.get(tensor.ndim, (f"{name}_index",))


def read_state(path: Path, key: str) -> tuple[State, float]:
    """The state, and the seconds spent on it so far."""
    stored = read_store(path)
    check_store(path)
    attrs = stored.attrs
    require(attrs.get("key") == key, f"{path}: it is a checkpoint of other inputs or parameters")
    # Copied, because the last bits of a sum can depend on how its memory is aligned.
    tensors = {name: torch.tensor(array.values) for name, array in stored.items()}
    tensors.setdefault("dark", torch.zeros(1))  # format 1 need not hold one

    def fields_of(kind: type, suffix: str = "") -> dict[str, Any]:
        names = {
            field.name: STORED_NAMES.get(field.name, field.name) + suffix for field in fields(kind)
        }
        return {field: tensors[name] for field, name in names.items() if name in tensors}

    state = State(
        round=attrs["round"],
        scale=attrs["scale"],
        calibrations=tuple(
            Calibration(
                **fields_of(Calibration, _suffix(index)),
                bench=Bench(**shot["bench"]),
                exposure=shot["exposure"],
            )
            for index, shot in enumerate(attrs.get("shots", [ONE_IDEAL_SHOT]))
        ),
        side=_side_calibration(attrs["side"]) if "side" in attrs else None,
        network=NetworkState(**fields_of(NetworkState)) if "output" in tensors else None,
        history=tuple(attrs["history"]),
        **fields_of(State),
    )
    return state, attrs["seconds"]


def _side_calibration(stored: dict[str, Any]) -> SideCalibration:
    """JSON has turned its tuples into lists."""
    tuples: dict[str, Any] = {
        "placement": Placement(**{name: tuple(v) for name, v in stored["placement"].items()}),
        "response": tuple(map(tuple, stored["response"])),
        "black": tuple(stored["black"]),
        "shading": tuple(stored["shading"]),
    }
    return SideCalibration(**stored | tuples)


class Checkpoints:
    def __init__(self, root: Path, key: str) -> None:
        self.folder, self.key = root / key, key

    def save(self, state: State, seconds: float) -> None:
        path = self.folder / f"round-{state.round:06d}.zarr"
        write_state(path, state, seconds, self.key)
        for older in self.folder.iterdir():
            if older != path:
                remove(older)

    def latest(self) -> tuple[State, float] | None:
        for path in sorted(self.folder.glob("round-*.zarr"), reverse=True):
            try:
                return read_state(path, self.key)
            except InputError as error:
                warnings.warn(f"not resuming from {error}", stacklevel=2)
        return None
