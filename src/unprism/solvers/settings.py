"""Every parameter of a solve. Numbers refer to a scene that spans about [0, 1]."""

from dataclasses import dataclass, field
from typing import Literal

from unprism.errors import require
from unprism.priors.basis import Subspace
from unprism.priors.networks import Architecture
from unprism.priors.regularizers import Regularizer

# One value, or the first and the last round's with a constant ratio in between.
Schedule = float | tuple[float, float]


def value_at(schedule: Schedule, progress: float) -> float:
    start, end = schedule if isinstance(schedule, tuple) else (schedule, schedule)
    return float(start if start == end else start * (end / start) ** progress)


def _require_positive(name: str, schedule: Schedule, or_zero: bool = False) -> None:
    values = schedule if isinstance(schedule, tuple) else (schedule,)
    positive = all(0 < value < float("inf") for value in values)
    require(positive or (or_zero and not any(values)), f"{name} must be positive, not {schedule}")


@dataclass(frozen=True)
class Fit:
    """The Θ step: Adam on MSE(T, x - b) + (rho / mu) MSE(HT, y); with mu = 0, on the last alone."""

    steps: int | tuple[int, ...] = 100  # a tuple gives each round's; its last entry repeats
    mu: Schedule = 0.01
    rho: float = 0.001
    learning_rate: Schedule = 1e-3
    restart: bool = False  # a new network and optimizer every round
    input: Literal["noise", "estimate"] = "noise"
    input_noise: float = 0.0  # fresh noise on an estimate, times the round's strength
    crop: int = 0  # fit to `batch` random squares of this size a step; 0 fits the whole picture
    batch: int = 1
    keep_every: int = 0  # the authors' rule for T: see NetworkStep

    def __post_init__(self) -> None:
        steps = self.steps if isinstance(self.steps, tuple) else (self.steps,)
        require(steps and min(steps) >= 0, "steps must not be negative")
        _require_positive("mu", self.mu, or_zero=True)
        _require_positive("rho", self.rho, or_zero=True)
        _require_positive("learning_rate", self.learning_rate)
        require(self.batch >= 1, "batch must be at least 1")
        require(not (self.crop and self.keep_every), "keep_every needs crop: 0")
        require(
            min(self.input_noise, self.crop, self.keep_every) >= 0,
            "input_noise, crop and keep_every must not be negative",
        )

    def steps_in(self, index: int) -> int:
        steps = self.steps
        return steps if isinstance(steps, int) else steps[min(index, len(steps) - 1)]


@dataclass(frozen=True)
class Calibration:
    """What the solver finds out from the snapshot itself."""

    check: bool = True  # refuse a mask whose pattern is not in the snapshot
    align: bool = True  # estimate the mask's shift, rotation, scale and blur
    estimate_dark: bool = True  # a level that all pixels read without light
    holdout: float = 0.02  # the share of pixels kept out of the fit for the first rounds
    estimate_noise: bool = True  # from the held-out pixels; otherwise only declared noise counts
    noise_gain: float = 1.1  # how strongly noise lowers the fidelity weight

    def __post_init__(self) -> None:
        require(0 <= self.holdout <= 0.5, "holdout must lie between 0 and 0.5")
        _require_positive("noise_gain", self.noise_gain, or_zero=True)


@dataclass(frozen=True)
class Settings:
    rounds: int = 12  # of the outer loop
    steps: int = 20  # of the inner loop, each round; 0 leaves the network alone
    inner: Literal["admm", "gap"] = "admm"
    prior: Regularizer | None = None
    strength: Schedule = 0.1  # the noise level that the prior removes
    eta: Schedule = 0.01  # the inner penalty
    relaxation: float = 1.0
    nonnegative: bool = False
    subspace: Subspace | None = None
    network: Architecture | None = None
    fit: Fit = field(default_factory=Fit)
    calibration: Calibration = field(default_factory=Calibration)
    start: Literal["smooth", "adjoint"] = "smooth"
    result: Literal["x", "network"] = "x"
    average: float = 0.0  # the last share of the rounds whose inner iterates are averaged
    recorded_peak: bool = False  # take the scene's range from a simulated snapshot's record
    seed: int = 0

    def __post_init__(self) -> None:
        require(1 <= self.rounds <= 100_000, "rounds must lie between 1 and 100000")
        require(self.steps >= 0, "steps must not be negative")
        require(0 <= self.seed < 2**32, "seed must lie between 0 and 2^32 - 1")
        _require_positive("strength", self.strength)
        _require_positive("eta", self.eta, or_zero=self.prior is None)
        require(0 < self.relaxation < 2, "relaxation must lie between 0 and 2")
        require(0 <= self.average <= 1, "average must lie between 0 and 1")
        require(self.network or self.result == "x", "result: network needs a network")
        require(self.steps or self.result == "network", "steps: 0 needs result: network")
        require(
            self.inner == "admm" or (self.prior and not self.network),
            "inner: gap needs a prior and no network",
        )
        coupled = self.network and value_at(self.fit.mu, 0)
        require(coupled or not (self.network and self.steps), "fit.mu: 0 needs steps: 0")
        require(self.prior or self.network, "a solve needs a prior or a network")

    def progress(self, index: int) -> float:
        return index / max(self.rounds - 1, 1)

    def work_in(self, index: int) -> int:
        """Inner and network steps in a round: the unit in which progress is reported."""
        return self.steps + (self.fit.steps_in(index) if self.network else 0)
