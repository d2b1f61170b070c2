"""The nested ADMM from its first state to its last."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from unprism.devices import require_memory
from unprism.errors import SolveError
from unprism.solvers import alignment
from unprism.solvers.fidelity import estimate_variance
from unprism.solvers.network import NetworkStep
from unprism.solvers.pattern import detail
from unprism.solvers.problem import Measurement, Problem
from unprism.solvers.round import Round
from unprism.solvers.settings import Settings
from unprism.solvers.state import State

# An estimate this far above the scene's expected range has diverged.
DIVERGED = 1e4
# A solve holds about twelve cubes, and as many sets of coefficients.
BYTES_A_VALUE = 12 * 4


def _ignore() -> None:
    pass


class Solver:
    """`start()` makes the first state and `step(state)` the next; neither changes the solver."""

    def __init__(
        self, measurement: Measurement, settings: Settings, device: torch.device | str = "cpu"
    ) -> None:
        self.settings, self.device = settings, torch.device(device)
        if self.device.type == "cpu":
            bands, rows, cols = measurement.operator.cube_shape
            rank = min(settings.subspace.rank, bands) if settings.subspace else bands
            require_memory(BYTES_A_VALUE * (bands + rank) * rows * cols)
        self.problem = Problem(measurement, settings, self.device)

    def start(self) -> State:
        settings, problem = self.settings, self.problem
        pose = alignment.first_pose(problem, settings.calibration)
        operator = alignment.posed(problem, pose)
        if settings.start == "adjoint":
            x = operator.adjoint(problem.y)
        else:
            unmasked = operator.with_mask(torch.ones_like(operator.mask[:1]))
            spread = unmasked.adjoint(problem.brightness)
            x = spread.mean(0).expand_as(spread).contiguous()
        tensors = {
            "x": x,
            "b": torch.zeros_like(x),
            "pose": pose,
            "dark": x.new_full((1,), problem.first_dark),
        }
        tensors["v"] = torch.zeros_like(problem.y if settings.inner == "gap" else x)
        tensors["noise"] = torch.full_like(problem.y, problem.declared_variance)
        if settings.calibration.estimate_noise and not problem.declared_variance:
            # A cautious first guess: noise that is fitted early never leaves the cube.
            unexplained = detail((problem.y - operator.forward(x)) * problem.valid)
            tensors["noise"] = estimate_variance(problem, unexplained, problem.valid) / 3
        tensors["theta"] = x.new_zeros(0)
        if settings.network:
            tensors |= NetworkStep(settings, x, {}, self.random(-1)).stored() | {"output": x}
        return State(0, problem.scale, tensors)

    def step(self, state: State, tick: Callable[[], None] = _ignore) -> State:
        """One round. `tick` is called after each inner or network step."""
        current = Round(self.problem, self.settings, state, self.random(state.round), tick)
        current.run()
        values = torch.stack(list(current.record.values())).tolist()
        record = dict(zip(current.record, values, strict=True))
        if not all(map(math.isfinite, values)) or record["estimate_rms"] > DIVERGED:
            raise SolveError(
                f"the solve diverged in round {state.round + 1}; "
                "raise eta, or lower relaxation or fit.learning_rate"
            )
        return State(state.round + 1, state.scale, current.tensors, [*state.history, record])

    def solve(self) -> Tensor:
        state = self.start()
        while state.round < self.settings.rounds:
            state = self.step(state)
        return self.estimate(state)

    def estimate(self, state: State) -> Tensor:
        """The cube, in the snapshot's units."""
        name = "output" if self.settings.result == "network" else "x"
        return state.tensors.get("mean", state.tensors[name]) * state.scale

    def random(self, index: int) -> torch.Generator:
        seed = np.random.SeedSequence([self.settings.seed, index + 1]).generate_state(1)[0]
        return torch.Generator().manual_seed(int(seed))
