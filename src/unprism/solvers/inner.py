"""The inner loops, for min ½ Σ w (y - Hx)² + λ R(x) + μ/2 |x - T - b|² on x = Ez.

They change none of their arguments, and autograd can follow them: training runs them too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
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
    mean: Tensor | None  # of the last `averaged` denoised iterates
    residuals: tuple[Tensor, Tensor] | None = None  # ADMM's, primal and dual


def inner_loop(
    data: DataStep,
    denoise: Denoiser,
    admm: Admm,
    steps: int,
    coupling: Coupling | None = None,
    averaged: int = 0,
    tick: Tick = no_tick,
    momentum: float = 0.0,
) -> InnerResult:
    """The inner ADMM. With a coupling, the data step's penalty must be η + μ."""
    total = solution = previous_u = None
    penalty, relaxation = admm.penalty, admm.relaxation
    for step in range(steps):
        ahead = admm.u if previous_u is None else admm.u.lerp(previous_u, -momentum)
        previous_u = admm.u if momentum or step + 1 == steps else None
        admm = replace(admm, u=ahead)
        solution = data(_centre(admm, coupling), solution)
        point, guide = admm.point(solution.z), solution.z.lerp(admm.u, 0.5)
        # Memory peaks in the denoiser. Only the caller needs z, and only the next step `change`.
        del admm, ahead
        solution = solution.without_z() if step + 1 < steps else replace(solution, change=None)
        admm = Admm.after(point, denoise(point, guide), penalty, relaxation)
        del point, guide
        total = _accumulate(total, admm.u) if step >= steps - averaged else None
        tick()
    assert solution and previous_u is not None
    mean = None if total is None else total.div_(averaged)
    return InnerResult(admm.u, admm.v, solution, mean, admm.residuals(solution.z, previous_u))


def _centre(admm: Admm, coupling: Coupling | None) -> Tensor:
    if not coupling:
        return admm.centre()
    return admm.centre().lerp_(coupling.target, coupling.mu / (admm.penalty + coupling.mu))


def gap_loop(
    data: DataStep,
    denoise: Denoiser,
    u: Tensor,
    v: Tensor,
    steps: int,
    averaged: int = 0,
    tick: Tick = no_tick,
) -> InnerResult:
    """Accelerated generalized alternating projection (Yuan, 2016): v is added to y.

    v is (shot, row, col).
    """
    total = solution = None
    for step in range(steps):
        residuals = [shot.residual(u) for shot in data.shots]
        if solution:
            # What the dark level and the mask's error explain would pile up if it were summed.
            for index, shot in enumerate(data.shots):
                residuals[index] -= solution.dark[index] + shot.mask_error(
                    solution.multiplier[index]
                )
        v = v + torch.stack(residuals)
        solution = data(u, solution, added=v)
        u = denoise(solution.z, u)
        total = _accumulate(total, u) if step >= steps - averaged else None
        tick()
    assert solution
    return InnerResult(u, v, solution, None if total is None else total / averaged)


def _accumulate(total: Tensor | None, u: Tensor) -> Tensor:
    return u.clone() if total is None else total.add_(u)
