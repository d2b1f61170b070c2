"""Solver states in Zarr, one folder for each combination of inputs and parameters."""

import warnings
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from unprism.calibration import Calibration
from unprism.errors import InputError, require
from unprism.io.atomic import remove
from unprism.io.dataset import make_dataset
from unprism.io.stores import KIND, check_store, read_store, write_store
from unprism.solvers import State
from unprism.solvers.network import NetworkState

DIMENSIONS = {3: ("band", "row", "col"), 2: ("detector_row", "detector_col")}
# Where a field's array has another name than the field.
STORED_NAMES = {"variance": "noise"}


def write_state(path: Path, state: State, seconds: float, key: str) -> None:
    tensors = {"theta": torch.zeros(0)}
    for part in filter(None, (state, *state.calibrations, state.network)):
        for name, value in vars(part).items():
            if isinstance(value, torch.Tensor):
                tensors[STORED_NAMES.get(name, name)] = value
    arrays = {
        name: (_dimensions(name, tensor.ndim), tensor.cpu().numpy())
        for name, tensor in tensors.items()
    }
    attrs: dict[str, Any] = {
        "round": state.round,
        "scale": state.scale,
        "history": list(state.history),
    }
    attrs |= {KIND: "checkpoint", "key": key, "seconds": seconds}
    write_store(path, make_dataset(arrays, attrs))


def _dimensions(name: str, count: int) -> tuple[str, ...]:
    if name == "adam":
        return "moment", "theta_index"
    return DIMENSIONS.get(count, (f"{name}_index",))


def read_state(path: Path, key: str) -> tuple[State, float]:
    """The state, and the seconds spent on it so far."""
    stored = read_store(path)
    check_store(path)
    attrs = stored.attrs
    require(attrs.get("key") == key, f"{path}: it is a checkpoint of other inputs or parameters")
    # Copied, because the last bits of a sum can depend on how its memory is aligned.
    tensors = {name: torch.tensor(array.values) for name, array in stored.items()}
    tensors.setdefault("dark", torch.zeros(1))  # format 1 need not hold one

    def fields_of(kind: type) -> dict[str, Any]:
        names = {field.name: STORED_NAMES.get(field.name, field.name) for field in fields(kind)}
        return {field: tensors[name] for field, name in names.items() if name in tensors}

    state = State(
        round=attrs["round"],
        scale=attrs["scale"],
        calibrations=(Calibration(**fields_of(Calibration)),),
        network=NetworkState(**fields_of(NetworkState)) if "output" in tensors else None,
        history=tuple(attrs["history"]),
        **fields_of(State),
    )
    return state, attrs["seconds"]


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
