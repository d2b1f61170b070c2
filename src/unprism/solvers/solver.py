"""A solve from its first state to its result."""

import copy
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from unprism.calibration import SelfCalibration
from unprism.calibration.camera import CalibratedView, found_operator, with_first_variance
from unprism.calibration.first_look import first_look
from unprism.calibration.scaled_view import held_out_pixels
from unprism.calibration.side_camera import CalibratedSide
from unprism.calibration.side_refinement import first_side_calibration
from unprism.calibration.spectrum import mean_spectrum
from unprism.devices import require_memory
from unprism.errors import SolveError, about, require
from unprism.filters import rms
from unprism.optics import Measurement, Operator
from unprism.solvers.inner import Tick, no_tick
from unprism.solvers.methods import (
    Gap,
    NestedAdmm,
    NetworkAlone,
    PlugAndPlay,
    Settings,
    WithNetwork,
)
from unprism.solvers.network import first_network_state
from unprism.solvers.objective import Round
from unprism.solvers.presets import PRESETS
from unprism.solvers.result import Result, assess
from unprism.solvers.rounds import run_round
from unprism.solvers.side_result import assess_side
from unprism.solvers.start import may_show_narrow_spots, smooth_start, sparse_start
from unprism.solvers.state import State

# The share of the rounds in which pixels are held out, and noise and pose are still estimated.
CALIBRATING_SHARE = 0.7
# A trial holds out many pixels, since few of a sparse scene's are lit.
TRIAL_HOLDOUT, TRIAL_ROUNDS, TRIAL_STEPS = 0.15, 7, 8
# A side picture is registered to a short solve of the shots alone.
PILOT_ROUNDS, PILOT_STEPS = 4, 9
# An estimate this far above the scene's expected range has diverged.
DIVERGED = 1e4
# A solve holds about twelve cubes, and as many sets of coefficients.
BYTES_A_VALUE = 12 * 4


def calibrating_rounds(settings: Settings) -> int:
    """After these, a solve learns nothing more of the optics."""
    return min(math.ceil(CALIBRATING_SHARE * settings.rounds), settings.rounds - 1)


class Solver:
    """`start()` makes the first state and `step(state)` the next; neither changes the solver."""

    def __init__(
        self, measurement: Measurement, settings: Settings, device: torch.device | str = "cpu"
    ) -> None:
        require(
            (len(measurement.views) == 1 and not measurement.side)
            or not isinstance(settings, NetworkAlone),
            "a network alone is fitted to one shot; use another preset for more views",
        )
        self.settings, self.device = settings, torch.device(device)
        subspace = settings.subspace if isinstance(settings, PlugAndPlay) else None
        if self.device.type == "cpu":
            bands, rows, cols = measurement.cube_shape
            rank = min(subspace.rank, bands) if subspace else bands
            require_memory(BYTES_A_VALUE * (bands + rank) * rows * cols)
        peak = measurement.peak if settings.recorded_peak else None
        self.look = first_look(measurement, settings.calibration, self.device, peak)
        self.learns_spectra = bool(subspace and subspace.learn)

    def start(self) -> State:
        if not self.look.side:
            return self._start_from_first_shot()
        pilot, camera = self._pilot_estimate()
        with about(self.look.side.name):
            side = first_side_calibration(self.look.side, camera, pilot)
        state = self._without_side()._start_from_first_shot()
        if self.learns_spectra and self.settings.start == "smooth":
            state = replace(state, x=pilot)
        return replace(state, side=side)

    def _without_side(self) -> "Solver":
        other = copy.copy(self)
        other.look = replace(self.look, side=None)
        return other

    @torch.no_grad()
    def _pilot_estimate(self) -> tuple[Tensor, CalibratedView]:
        """And the first shot, with what that solve found of its camera."""
        pilot = self._without_side()
        brief = {"rounds": PILOT_ROUNDS, "steps": PILOT_STEPS, "seed": self.settings.seed}
        pilot.settings = replace(PRESETS["fast"], **brief, calibration=self.settings.calibration)  # type: ignore[arg-type]
        pilot.learns_spectra = True
        state = pilot.start()
        while state.round < PILOT_ROUNDS:
            state = pilot.step(state)
        return state.x if state.mean is None else state.mean, pilot._cameras(state)[0]

    def _start_from_first_shot(self) -> State:
        view = self.look.views[0]
        operator = found_operator(view.operator, self.look.calibrations[0])
        if self.settings.start == "adjoint":
            return self._state_at(operator.adjoint(view.y))
        if not self.learns_spectra:
            flat = view.y.new_ones(operator.cube_shape[0])
            return self._state_at(smooth_start(view, operator, flat))
        x = smooth_start(view, operator, mean_spectrum(view, operator))
        if may_show_narrow_spots(view):
            x = self._smooth_or_sparse(x, operator)
        return self._state_at(x)

    @torch.no_grad()
    def _smooth_or_sparse(self, smooth: Tensor, operator: Operator) -> Tensor:
        """The start from which a short solve best predicts pixels that it has not seen."""
        trial = self._holding_out(TRIAL_HOLDOUT)
        trial.settings = replace(trial.settings, rounds=TRIAL_ROUNDS, steps=TRIAL_STEPS)  # type: ignore[call-arg]

        def held_out_error(x: Tensor) -> float:
            state = trial._state_at(x)
            while trial._calibrating(state):
                state = trial.step(state)
            return state.history[-1]["held_out_error"]

        if held_out_error(smooth) <= held_out_error(sparse_start(trial.look.views[0], operator)):
            return smooth
        return sparse_start(self.look.views[0], operator)

    def _holding_out(self, share: float) -> "Solver":
        """For a run on the side, which holds out this share of the pixels and changes no optics."""
        other = copy.copy(self)
        views = (
            replace(view, held_out=held_out_pixels(view.valid, share), known=True)
            for view in self.look.views
        )
        other.look = replace(self.look, views=tuple(views))
        options = replace(self.settings.calibration, holdout=share)
        other.settings = replace(self.settings, calibration=options)
        return other

    def _state_at(self, x: Tensor) -> State:
        settings, views, network = self.settings, self.look.views, None
        if isinstance(settings, WithNetwork):
            network = first_network_state(settings.network, settings.fit, x, self._random(-1))
        summed_residuals = torch.stack([torch.zeros_like(view.y) for view in views]).squeeze(0)
        return State(
            round=0,
            scale=views[0].scale,
            x=x,
            v=summed_residuals if isinstance(settings, Gap) else torch.zeros_like(x),
            b=torch.zeros_like(x),
            calibrations=tuple(
                with_first_variance(view, found, settings.calibration, x)
                for view, found in zip(views, self.look.calibrations, strict=True)
            ),
            network=network,
        )

    def step(self, state: State, tick: Tick = no_tick) -> State:
        """One round. `tick` is called after each inner or network step."""
        state, index = state.to(self.device), state.round
        before = state
        current = Round(index, self._cameras(state), self._random(index), tick, self._side(state))
        state, figures = run_round(self.settings, state, current)
        options = self.settings.calibration
        if self._calibrating(state) and options.estimate_noise and not options.holdout:
            # Noise shows only in pixels that are not fitted, so a run on the side leaves some out.
            measured = self._holding_out(SelfCalibration.holdout).step(before).calibrations
            pairs = zip(state.calibrations, measured, strict=True)
            found = tuple(replace(ours, variance=theirs.variance) for ours, theirs in pairs)
            state = replace(state, calibrations=found)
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
        fits = tuple(assess(camera, x, self.look) for camera in self._cameras(state))
        side = self._side(state)
        side_fit = assess_side(side, x, self.look) if side else None
        return Result(self.look.as_cube(x) * state.scale, fits, state.history, side=side_fit)

    def solve(self) -> Result:
        state = self.start()
        while state.round < self.settings.rounds:
            state = self.step(state)
        return self.result(state)

    def _calibrating(self, state: State) -> bool:
        return state.round < calibrating_rounds(self.settings)

    def _cameras(self, state: State) -> tuple[CalibratedView, ...]:
        return tuple(
            CalibratedView(view, found, self.settings.calibration, self._calibrating(state))
            for view, found in zip(self.look.views, state.calibrations, strict=True)
        )

    def _side(self, state: State) -> CalibratedSide | None:
        if not (self.look.side and state.side):
            return None
        return CalibratedSide(self.look.side, state.side, self._calibrating(state))

    def _random(self, index: int) -> torch.Generator:
        seed = np.random.SeedSequence([self.settings.seed, index + 1]).generate_state(1)[0]
        return torch.Generator().manual_seed(int(seed))
