"""A solve from its first state to its result."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from unprism.calibration import alignment
from unprism.calibration.camera import CalibratedView, first_calibration
from unprism.calibration.scaled_view import scale_view
from unprism.devices import require_memory
from unprism.errors import SolveError, require
from unprism.filters import rms
from unprism.optics import Measurement, Operator
from unprism.solvers.inner import Tick, no_tick
from unprism.solvers.methods import Gap, NestedAdmm, PlugAndPlay, Settings, WithNetwork
from unprism.solvers.network import first_network_state
from unprism.solvers.result import Result, assess
from unprism.solvers.rounds import Round, run_round
from unprism.solvers.state import State

# The share of the rounds in which pixels are held out, and noise and pose are still estimated.
CALIBRATING_SHARE = 0.7
# An estimate this far above the scene's expected range has diverged.
DIVERGED = 1e4
# A solve holds about twelve cubes, and as many sets of coefficients.
BYTES_A_VALUE = 12 * 4


class Solver:
    """`start()` makes the first state and `step(state)` the next; neither changes the solver."""

    def __init__(
        self, measurement: Measurement, settings: Settings, device: torch.device | str = "cpu"
    ) -> None:
        require(len(measurement.views) == 1, "the solver takes one view of a scene")
        self.settings, self.device = settings, torch.device(device)
        if self.device.type == "cpu":
            bands, rows, cols = measurement.cube_shape
            subspace = settings.subspace if isinstance(settings, PlugAndPlay) else None
            rank = min(subspace.rank, bands) if subspace else bands
            require_memory(BYTES_A_VALUE * (bands + rank) * rows * cols)
        peak = measurement.peak if settings.recorded_peak else None
        self.view = scale_view(measurement.views[0], settings.calibration, self.device, peak)

    def start(self) -> State:
        settings, view = self.settings, self.view
        pose = alignment.first_pose(view, settings.calibration)
        operator = alignment.posed(view, pose)
        x = operator.adjoint(view.y) if settings.start == "adjoint" else self._grey(operator)
        residual = view.y - operator.forward(x)
        network = None
        if isinstance(settings, WithNetwork):
            network = first_network_state(settings.network, settings.fit, x, self._random(-1))
        return State(
            round=0,
            scale=view.scale,
            x=x,
            v=torch.zeros_like(view.y if isinstance(settings, Gap) else x),
            b=torch.zeros_like(x),
            calibrations=(first_calibration(view, settings.calibration, pose, residual),),
            network=network,
        )

    def step(self, state: State, tick: Tick = no_tick) -> State:
        """One round. `tick` is called after each inner or network step."""
        state, index = state.to(self.device), state.round
        current = Round(index, self._camera(state), self._random(index), tick)
        state, figures = run_round(self.settings, state, current)
        figures["estimate_rms"] = rms(state.x)
        values = torch.stack(list(figures.values())).tolist()  # one wait for the device
        record = dict(zip(figures, values, strict=True))
        if not all(map(math.isfinite, values)) or record["estimate_rms"] > DIVERGED:
            raise SolveError(
                f"the solve diverged in round {index + 1}; "
                "raise eta, or lower relaxation or fit.learning_rate"
            )
        return replace(state, round=index + 1, history=(*state.history, record))

    def result(self, state: State) -> Result:
        state = state.to(self.device)
        x = state.x if state.mean is None else state.mean
        if isinstance(self.settings, NestedAdmm) and self.settings.result == "network":
            assert state.network
            x = state.network.output
        return Result(x * state.scale, (assess(self._camera(state), x),), state.history)

    def solve(self) -> Result:
        state = self.start()
        while state.round < self.settings.rounds:
            state = self.step(state)
        return self.result(state)

    def _grey(self, operator: Operator) -> Tensor:
        """Each pixel gets the mean brightness of the places where its bands land."""
        unmasked = operator.with_mask(torch.ones_like(operator.mask[:1]))
        bands = unmasked.adjoint(self.view.brightness)
        return bands.mean(0).expand_as(bands).contiguous()

    def _camera(self, state: State) -> CalibratedView:
        calibrating = state.round < CALIBRATING_SHARE * self.settings.rounds
        return CalibratedView(
            self.view, state.calibrations[0], self.settings.calibration, calibrating
        )

    def _random(self, index: int) -> torch.Generator:
        seed = np.random.SeedSequence([self.settings.seed, index + 1]).generate_state(1)[0]
        return torch.Generator().manual_seed(int(seed))
