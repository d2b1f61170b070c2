"""Drives a solver to its end, with checkpoints and progress."""

import time
from dataclasses import replace
from typing import Protocol

from torch import Tensor

from unprism.io.checkpoints import Checkpoints
from unprism.optics import Measurement
from unprism.solvers import Solver, State
from unprism.solvers.methods import WithNetwork
from unprism.uncertainty import error_bars

SECONDS_BETWEEN_CHECKPOINTS = 4.0
# Checkpoints are spaced out so that writing them takes at most this share of the time.
CHECKPOINT_SHARE = 0.03


class Observer(Protocol):
    def advance(self, steps: int = 1) -> None: ...

    def say(self, message: str) -> None: ...


def run(
    solver: Solver,
    checkpoints: Checkpoints | None,
    observer: Observer,
    start: tuple[State, float] | None = None,
    keep_last: bool = False,
) -> tuple[State, float]:
    """The last state, and the seconds spent on it in all. An interrupt leaves a checkpoint."""
    settings, began = solver.settings, time.perf_counter()
    latest = checkpoints.latest() if checkpoints else None
    state, seconds = latest or start or (solver.start(), time.perf_counter() - began)
    resumed = latest is not None
    del latest, start  # each holds several cubes
    if resumed:
        observer.say(f"resuming after round {state.round} of {settings.rounds}")
        observer.advance(sum(map(settings.work_in, range(state.round))))
    saved, due = state.round if resumed else None, time.perf_counter() + SECONDS_BETWEEN_CHECKPOINTS
    try:
        while state.round < settings.rounds:
            began = time.perf_counter()
            state = solver.step(state, observer.advance)
            ended = time.perf_counter()
            seconds += ended - began
            if checkpoints and ended >= due and state.round < settings.rounds:
                checkpoints.save(state, seconds)
                saved, now = state.round, time.perf_counter()
                due = now + max(SECONDS_BETWEEN_CHECKPOINTS, (now - ended) / CHECKPOINT_SHARE)
    except KeyboardInterrupt:
        if checkpoints and state.round != saved:
            checkpoints.save(state, seconds)
        raise
    if checkpoints and keep_last and state.round != saved:
        checkpoints.save(state, seconds)
    return state, seconds


def with_error_bars(
    solver: Solver,
    finished: State,
    seconds: float,
    checkpoints: Checkpoints | None,
    observer: Observer,
) -> tuple[Tensor, float]:
    """The cube's standard deviation, and the solve's `seconds` with those that it took."""
    began = time.perf_counter()
    try:
        std = error_bars(solver, finished, observer.advance)
    except KeyboardInterrupt:
        if checkpoints:
            checkpoints.save(finished, seconds)
        raise
    return std, seconds + time.perf_counter() - began


def forecast(measurement: Measurement, settings: WithNetwork) -> float:
    """The seconds that all network steps will take on this CPU, from timing two of them."""
    trial = Solver(measurement, replace(settings, fit=replace(settings.fit, steps=3)))
    ticks: list[float] = []
    trial.step(trial.start(), lambda: ticks.append(time.perf_counter()))
    steps = sum(map(settings.fit.steps_in, range(settings.rounds)))
    return (ticks[-1] - ticks[-3]) / 2 * steps
