"""Solver states in Zarr, one folder for each combination of inputs and parameters."""

import warnings
from pathlib import Path

import torch

from unprism.data import Bundle
from unprism.errors import InputError, require
from unprism.io.atomic import remove
from unprism.io.stores import KIND, check_store, read_store, write_store
from unprism.solvers import State


def write_state(path: Path, state: State, seconds: float, key: str) -> None:
    arrays = {}
    for name, tensor in state.tensors.items():
        dims = {3: ("band", "row", "col"), 2: ("detector_row", "detector_col")}.get(tensor.ndim)
        if name == "adam":
            dims = ("moment", "theta_index")
        arrays[name] = dims or (f"{name}_index",), tensor.cpu().numpy()
    attrs = {"round": state.round, "scale": state.scale, "history": state.history}
    write_store(path, Bundle(arrays, {KIND: "checkpoint", "key": key, "seconds": seconds} | attrs))


def read_state(path: Path, key: str) -> tuple[State, float]:
    """The state, and the seconds spent on it so far."""
    stored = read_store(path)
    check_store(path)
    attrs = stored.attrs
    require(attrs.get("key") == key, f"{path}: it is a checkpoint of other inputs or parameters")
    # Copied, because the last bits of a sum can depend on how its memory is aligned.
    tensors = {name: torch.tensor(stored[name]) for name in stored.arrays}
    return State(attrs["round"], attrs["scale"], tensors, attrs["history"]), attrs["seconds"]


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
