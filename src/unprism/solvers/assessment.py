"""How well a finished solve explains its snapshot. None of it needs a ground truth."""

from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray

from unprism.solvers import alignment
from unprism.solvers.fidelity import relative_error
from unprism.solvers.nested import Solver
from unprism.solvers.state import State


@dataclass(frozen=True)
class Assessment:
    """`figures` are rms errors over the rms of y, but for the noise and the dark level.

    Those, and `maps`, are in y's units.
    """

    figures: dict[str, float]
    maps: dict[str, NDArray[Any]]
    alignment: dict[str, float]


def assess(solver: Solver, state: State) -> Assessment:
    problem = solver.problem
    tensors = {name: tensor.to(solver.device) for name, tensor in state.tensors.items()}
    operator = alignment.posed(problem, tensors["pose"])
    x = solver.estimate(state).to(solver.device) / state.scale
    residual = problem.y - tensors["dark"] - operator.forward(x)
    figures = {"residual": float(relative_error(residual, problem.y, problem.valid))}
    maps = {"residual": residual.where(problem.valid, torch.nan)}
    if problem.finds_dark:
        figures["dark_level"] = float(tensors["dark"]) * problem.y_scale
    if "held_out_error" in tensors:
        error = tensors["held_out_error"]
        figures["held_out_error"] = float(relative_error(error, problem.y, problem.held_out))
        maps["held_out_error"] = error.where(problem.held_out, torch.nan)
        if solver.settings.calibration.estimate_noise:
            figures["noise_sigma"] = float(tensors["noise"].mean().sqrt()) * problem.y_scale
    return Assessment(
        figures,
        {name: (values * problem.y_scale).cpu().numpy() for name, values in maps.items()},
        alignment.describe(tensors["pose"], problem.operator.mask),
    )
