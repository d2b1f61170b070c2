"""The four methods, each with the parameters that it uses, for a scene that spans about [0, 1]."""

import math
from dataclasses import dataclass, field
from typing import Literal

from unprism.calibration import SelfCalibration
from unprism.errors import require
from unprism.priors.basis import Subspace
from unprism.priors.networks import Architecture
from unprism.priors.regularizers import HasDraft, Regularizer
from unprism.solvers.network import NetworkFit
from unprism.solvers.schedule import Schedule, require_positive, value_at

MAX_ROUNDS = 100_000
# Highlights raise the strength in this first share of a solve, so that calibration can follow.
RAISED_UNTIL = 0.6


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What every method has."""

    rounds: int = 12
    calibration: SelfCalibration = field(default_factory=SelfCalibration)
    start: Literal["smooth", "adjoint"] = "smooth"
    recorded_peak: bool = False  # take the scene's range from a simulated snapshot's record
    seed: int = 0

    def __post_init__(self) -> None:
        require(1 <= self.rounds <= MAX_ROUNDS, f"rounds must lie between 1 and {MAX_ROUNDS}")
        require(0 <= self.seed < 2**32, "seed must lie between 0 and 2^32 - 1")

    def progress(self, index: int) -> float:
        """0 in the first round, and 1 in the last."""
        return max(index, 0) / max(self.rounds - 1, 1)

    def work_in(self, index: int) -> int:
        """Inner and network steps in a round: the unit in which progress is reported."""
        inner = self.steps if isinstance(self, PlugAndPlay) else 0
        return inner + (self.fit.steps_in(index) if isinstance(self, WithNetwork) else 0)


@dataclass(frozen=True, kw_only=True)
class PlugAndPlay(Settings):
    """What the methods have that alternate a data step with a denoiser."""

    prior: Regularizer | None
    steps: int = 20  # of the inner loop, each round
    stages: int = 1  # the parts of a round, which share its data step and each have a strength
    strength: Schedule = 0.1  # the noise level that the prior removes
    eta: Schedule = 0.01  # the inner penalty
    sweeps: int = 1  # of an iterative data step, each time
    nonnegative: bool = False
    subspace: Subspace | None = None
    draft: float = 0.0  # the first share of the stages, in which a prior may be a quick draft
    average: float = 0.0  # the last share of the stages whose inner iterates are averaged

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.steps >= 1, "steps must be at least 1")
        require(min(self.stages, self.sweeps) >= 1, "stages and sweeps must be at least 1")
        require_positive("strength", self.strength)
        require_positive("eta", self.eta, or_zero=self.prior is None)
        require(0 <= self.draft <= 1, "draft must lie between 0 and 1")
        require(0 <= self.average <= 1, "average must lie between 0 and 1")

    def strengths_in(self, index: int, highlights: float = 1.0) -> list[float]:
        """Of each stage of a round.

        A schedule starts higher by `highlights`. A prior that is weak beside a bright object
        would let it settle in wrong bands, which shows as a coloured fringe.
        """
        stages = min(self.stages, self.steps)
        last = max(self.rounds * stages - 1, 1)
        raised = highlights if isinstance(self.strength, tuple) else 1.0
        return [
            value_at(self.strength, done) * raised ** max(1 - done / RAISED_UNTIL, 0)
            for done in ((index * stages + k) / last for k in range(stages))
        ]

    def priors_in(self, index: int) -> list[Regularizer | None]:
        """Of each stage of a round."""
        stages = min(self.stages, self.steps)
        draft = self.prior.draft() if isinstance(self.prior, HasDraft) else self.prior
        drafted = round(self.draft * self.rounds * stages)
        return [draft if index * stages + k < drafted else self.prior for k in range(stages)]

    def steps_averaged(self, rounds_done: int) -> int:
        """How many of the inner steps in so many rounds count towards the mean."""
        stages = min(self.stages, self.steps)
        in_all = math.ceil(self.average * self.rounds * stages) * self.steps // stages
        return max(0, in_all - (self.rounds - rounds_done) * self.steps)

    def eta_in(self, index: int) -> float:
        return value_at(self.eta, self.progress(index)) if self.prior else 0.0


@dataclass(frozen=True, kw_only=True)
class WithNetwork(Settings):
    """What the methods have that fit a network T_Θ."""

    network: Architecture
    fit: NetworkFit = field(default_factory=NetworkFit)

    def mu_in(self, index: int) -> float:
        return value_at(self.fit.mu, self.progress(index))


@dataclass(frozen=True, kw_only=True)
class Gap(PlugAndPlay):
    """Generalized alternating projection, the usual baseline."""

    prior: Regularizer


@dataclass(frozen=True, kw_only=True)
class InnerAdmm(PlugAndPlay):
    """min ½ Σ w (y - Hx)² + λ R(x), by the inner loop alone."""

    prior: Regularizer
    relaxation: float = 1.0
    momentum: float = 0.0  # the share of its last move by which u runs ahead before each step

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_acceleration(self.relaxation, self.momentum)


@dataclass(frozen=True, kw_only=True)
class NestedAdmm(PlugAndPlay, WithNetwork):
    """The same plus ρ/2 |y - H T_Θ(e)|², subject to x = T_Θ(e). R may be left out."""

    prior: Regularizer | None = None
    relaxation: float = 1.0
    momentum: float = 0.0  # the share of its last move by which u runs ahead before each step
    result: Literal["x", "network"] = "x"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_acceleration(self.relaxation, self.momentum)
        require_positive("fit.mu", self.fit.mu)


@dataclass(frozen=True, kw_only=True)
class NetworkAlone(WithNetwork):
    """The deep image prior: x = T_Θ(e), fitted to the snapshot."""


def _check_acceleration(relaxation: float, momentum: float) -> None:
    require(0 < relaxation < 2, "relaxation must lie between 0 and 2")
    require(0 <= momentum < 1, "momentum must be at least 0 and under 1")


METHODS: dict[str, type[Settings]] = {
    "gap": Gap,
    "inner-admm": InnerAdmm,
    "nested-admm": NestedAdmm,
    "network-alone": NetworkAlone,
}
