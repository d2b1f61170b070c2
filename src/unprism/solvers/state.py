"""All that a solve carries from one round to the next."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor

from unprism.calibration import Calibration
from unprism.calibration.side_camera import SideCalibration
from unprism.solvers.network import NetworkState


@dataclass(frozen=True, eq=False)
class State:
    """The solve after `round` rounds. Its tensors are never written to again.

    Cubes are in the solver's units: times `scale`, they are in the snapshot's. Each round's
    random numbers follow from the seed and the round's number, so that is the random state.
    """

    round: int
    scale: float
    x: Tensor
    v: Tensor  # the inner loop's scaled dual; for GAP, the sum of the residuals
    b: Tensor  # the outer loop's scaled dual
    calibrations: tuple[Calibration, ...]  # one for each view
    side: SideCalibration | None = None
    network: NetworkState | None = None
    mean: Tensor | None = None  # of the inner iterates, in the rounds that are averaged
    # The last data step's weighted residuals w (y - Hx), from which an iterative one starts.
    weighted_residual: Tensor | None = None
    history: tuple[dict[str, float], ...] = ()  # each round's figures

    def to(self, device: torch.device) -> "State":
        """On this device, and cut off from autograd's graph."""
        return _moved(self, device)


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.detach().to(device)
    if isinstance(value, tuple):
        return tuple(_moved(item, device) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {field.name: _moved(getattr(value, field.name), device) for field in fields(value)}
        return replace(value, **parts)
    return value
