"""The inner loops, for min ½ Σ w (y - Hx)² + λ R(x) + μ/2 |x - T - b|² on x = Ez.

They change none of their arguments, and autograd can follow them: training runs them too.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from unprism.priors.regularizers import Denoiser
from unprism.solvers.admm import Admm
from unprism.solvers.data_step import DataSolution, DataStep

Tick = Callable[[], None]


def no_tick() -> None:
    pass


@dataclass(frozen=True, eq=False)
class Coupling:
    """The outer loop's pull, μ/2 |z - target|²."""

    target: Tensor
    mu: float


@dataclass(frozen=True, eq=False)
class InnerResult:
    u: Tensor  # the last denoised iterate
    v: Tensor  # the scaled dual; for GAP, the sum of the residuals
    solution: DataSolution  # of the last data step
    mean: Tensor | None  # of the denoised iterates, if it was asked for
    residuals: tuple[Tensor, Tensor] | None = None  # ADMM's, primal and dual


def inner_loop(
    data: DataStep,
    denoise: Denoiser,
    admm: Admm,
    steps: int,
    coupling: Coupling | None = None,
    averaged: bool = False,
    tick: Tick = no_tick,
) -> InnerResult:
    """The inner ADMM. With a coupling, the data step's penalty must be η + μ."""
    total = None
    for _ in range(steps):
        centre, previous_u = admm.centre(), admm.u
        if coupling:
            centre = centre.lerp(coupling.target, coupling.mu / (admm.penalty + coupling.mu))
        solution = data(centre)
        point, guide = admm.point(solution.z), solution.z.lerp(admm.u, 0.5)
        admm = admm.advanced(solution.z, point, denoise(point, guide))
        total = _accumulate(total, admm.u) if averaged else None
        tick()
    mean = None if total is None else total / steps
    return InnerResult(admm.u, admm.v, solution, mean, admm.residuals(previous_u))


def gap_loop(
    data: DataStep,
    denoise: Denoiser,
    u: Tensor,
    v: Tensor,
    steps: int,
    averaged: bool = False,
    tick: Tick = no_tick,
) -> InnerResult:
    """Accelerated generalized alternating projection (Yuan, 2016): v is added to y."""
    total, not_from_scene = None, u.new_zeros(())
    for _ in range(steps):
        residual = data.residual(u)
        # What the dark level and the mask's error explain would pile up if it were summed.
        v = v + (residual - not_from_scene)
        solution = data(u, residual + v)
        not_from_scene = solution.dark + data.mask_error(solution)
        u = denoise(solution.z, u)
        total = _accumulate(total, u) if averaged else None
        tick()
    return InnerResult(u, v, solution, None if total is None else total / steps)


def _accumulate(total: Tensor | None, u: Tensor) -> Tensor:
    return u.clone() if total is None else total.add_(u)
