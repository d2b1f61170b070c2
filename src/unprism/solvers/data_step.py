"""The data step: the cube nearest to a centre that explains the snapshots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from unprism.optics import Operator
from unprism.optics.gram import Gram
from unprism.optics.subspace import SubspaceOperator
from unprism.priors.basis import Basis
from unprism.solvers.side_term import SideTerm

# The ridge of a pixel of no weight: large beside HHᵀ, and far from float32's limits.
NO_WEIGHT = 1e8
# Without a solution to start from, the iterative step sweeps this many times as often.
COLD_START = 3


@dataclass(frozen=True, eq=False)
class DataSolution:
    z: Tensor
    dark: Tensor  # for each shot, the dark level that y still held
    multiplier: Tensor  # (shot, row, col); z = centre + EᵀHᵀ multiplier
    # What an iterative step starts from next time: z - centre, and `beside_cube` of each part.
    change: Tensor | None = None
    besides: tuple[Tensor, ...] = ()

    def without_z(self) -> "DataSolution":
        return replace(self, z=self.z.new_empty(0))


class DataStep(Protocol):
    """centre ↦ argmin ½ Σ w (y - HEz)² + penalty/2 |z - centre|², for coefficients z of x = Ez."""

    is_iterative: bool  # then it can start from an earlier solution

    def __call__(
        self, centre: Tensor, previous: DataSolution | None = None, added: Tensor | None = None
    ) -> DataSolution:
        """`previous` is the solution for a centre nearby. GAP has pictures `added` to y."""

    @property
    def shots(self) -> Sequence["Shot"]: ...


class Shot:
    """One snapshot's equations, with two more unknowns:

        ½ Σ w (y - HEz - Ad - dark)² + penalty/2 |d|²

    `dark` is solved for with `free_dark`. d is the error of a mask that has moved, and A is
    `error_operator`: H with the light that passes one unit of d for its mask. A pixel of the mask
    errs alike in all bands that a prism spreads. A `side` picture narrows the covariance of z.
    """

    def __init__(
        self,
        y: Tensor,
        operator: Operator,
        basis: Basis,
        weights: Tensor,
        penalty: float,
        error_operator: Operator | None = None,
        free_dark: bool = False,
        side: SideTerm | None = None,
    ) -> None:
        self.y, self.operator, self.basis, self.side = y, operator, basis, side
        self.direct = None
        if basis.synthesis is not None and SubspaceOperator.suits(operator):
            self.direct = SubspaceOperator(operator, basis.synthesis)
        self.used = weights > 0
        ridge = (penalty / weights.where(self.used, 1)).where(self.used, NO_WEIGHT)
        self.ridge = ridge.clamp(max=NO_WEIGHT)
        self.terms = [(operator, basis)]
        if error_operator:
            alike = y.new_ones(len(operator.offsets), 1) if operator.disperses else None
            self.terms.append((error_operator, Basis(alike)))
        self.error_operator, self.free_dark = error_operator, free_dark

    @cached_property
    def gram(self) -> Gram:
        """Made when it is first needed: among several shots, mostly their mixtures' are."""
        terms = [(h.within_lines(), e.covariance) for h, e in self.terms]
        if self.side:
            terms[:1] = self.side.gram_terms(self.operator)
        return Gram(terms, self.ridge)

    @cached_property
    def whitened_ones(self) -> Tensor | None:
        return self.whiten(self.used.to(self.y)) * self.used if self.free_dark else None

    def residual(self, z: Tensor) -> Tensor:
        """y - HEz, and zero at pixels of no weight."""
        if self.direct:
            return (self.y - self.direct.forward(z)) * self.used
        return (self.y - self.operator.forward(self.basis.to_cube(z))) * self.used

    def whiten(self, residual: Tensor) -> Tensor:
        """The residual under the inverse of its covariance, as far as that is within lines."""
        solved = self.gram.solve(residual)
        if not self._matrix_needs_gradient():
            return solved
        # Autograd cannot follow the factorization. One step of iterative refinement changes
        # nothing in value, and has the gradient that the implicit function theorem gives.
        fixed = solved.detach()
        product = self.ridge * fixed + sum(_explained(*term, fixed) for term in self.terms)
        return fixed + self.gram.solve(residual - product)

    def multiplier_and_dark(self, residual: Tensor) -> tuple[Tensor, Tensor]:
        multiplier = self.whiten(residual)
        if self.whitened_ones is None:
            return multiplier, residual.new_zeros(())
        dark = (self.whitened_ones * residual).sum() / self.whitened_ones.sum()
        return multiplier - dark * self.whitened_ones, dark

    def admissible(self, multiplier: Tensor) -> Tensor:
        """A multiplier from other weights, made to fit these. A free dark level needs sum zero."""
        multiplier = multiplier * self.used
        if self.whitened_ones is None:
            return multiplier
        return multiplier - multiplier.sum() / self.whitened_ones.sum() * self.whitened_ones

    def change(self, multiplier: Tensor) -> Tensor:
        """What a multiplier adds to z."""
        return self.narrowed(self.gradient(multiplier))

    def narrowed(self, gradient: Tensor) -> Tensor:
        return self.side.narrowed(gradient) if self.side else gradient

    def gradient(self, multiplier: Tensor) -> Tensor:
        """EᵀHᵀ multiplier."""
        if self.direct:
            return self.direct.adjoint(multiplier)
        return self.basis.gradient_to_coefficients(self.operator.adjoint(multiplier))

    def mask_error(self, multiplier: Tensor) -> Tensor | float:
        """The part of y that a solution explains by an error of the mask."""
        return sum((_explained(*term, multiplier) for term in self.terms[1:]), 0.0)

    def _matrix_needs_gradient(self) -> bool:
        parts = [self.ridge, self.basis.synthesis, *(operator.mask for operator, _ in self.terms)]
        return torch.is_grad_enabled() and any(p is not None and p.requires_grad for p in parts)


class BandedDataStep:
    """The exact step, for one shot whose light stays in its lines."""

    is_iterative = False

    def __init__(self, shot: Shot) -> None:
        self.shots = (shot,)

    def __call__(
        self, centre: Tensor, previous: DataSolution | None = None, added: Tensor | None = None
    ) -> DataSolution:
        (shot,) = self.shots
        residual = shot.residual(centre) if added is None else shot.residual(centre) + added[0]
        multiplier, dark = shot.multiplier_and_dark(residual)
        return DataSolution(shot.change(multiplier).add_(centre), dark[None], multiplier[None])


class IterativeDataStep:
    """Ascent on each shot's multiplier in turn, where no one banded solve is exact.

    A shot's banded solve gives the direction, and an exact line search the length. The centre
    moves little from one step of the inner loop to the next, so a sweep or two keeps up with it.
    """

    is_iterative = True

    def __init__(self, shots: Sequence[Shot], sweeps: int, multiplier: Tensor | None) -> None:
        self.shots, self.sweeps, self.first_multiplier = shots, sweeps, multiplier

    def __call__(
        self, centre: Tensor, previous: DataSolution | None = None, added: Tensor | None = None
    ) -> DataSolution:
        sweeps = self.sweeps if previous else COLD_START * self.sweeps
        previous = previous or self._start(centre)
        assert previous.change is not None
        multipliers, besides = list(previous.multiplier), list(previous.besides)
        z, darks = centre + previous.change, [centre.new_zeros(())] * len(self.shots)
        for _ in range(sweeps):
            for index, shot in enumerate(self.shots):
                residual = shot.residual(z) - besides[index]
                residual = residual if added is None else residual + added[index]
                direction, darks[index] = shot.multiplier_and_dark(residual)
                direction = direction * shot.used
                length, beside = _move_along(shot, z, direction, residual)
                multipliers[index] = multipliers[index] + length * direction
                besides[index] = besides[index] + length * beside
        found = z, torch.stack(darks), torch.stack(multipliers)
        return DataSolution(*found, change=z - centre, besides=tuple(besides))

    def _start(self, centre: Tensor) -> DataSolution:
        """The last round's multipliers, or zeros."""
        multipliers = [torch.zeros_like(shot.y) for shot in self.shots]
        change, besides = centre.new_zeros(()), tuple(multipliers)
        if self.first_multiplier is not None:
            multipliers = list(map(Shot.admissible, self.shots, self.first_multiplier))
            change = sum(map(Shot.change, self.shots, multipliers), change)
            besides = tuple(map(beside_cube, self.shots, multipliers))
        dark = centre.new_zeros(len(self.shots))
        return DataSolution(centre, dark, torch.stack(multipliers), change, besides)


def _move_along(
    shot: Shot, z: Tensor, direction: Tensor, residual: Tensor
) -> tuple[Tensor, Tensor]:
    """Moves z by the multiplier's best step. Gives its length, and `beside_cube` of `direction`."""
    beside, gradient = beside_cube(shot, direction), shot.gradient(direction)
    change = shot.narrowed(gradient)
    curvature = torch.vdot(*map(_flat, (gradient, change))) + (direction * beside).sum()
    length = (direction * residual).sum() / (curvature + 1e-30)
    z.addcmul_(length, change)
    return length, beside


class SideDataStep:
    """The shots' step, about the centre that the side picture has moved."""

    def __init__(self, step: DataStep, side: SideTerm) -> None:
        self.step, self.side, self.shots = step, side, step.shots
        self.is_iterative = step.is_iterative

    def __call__(
        self, centre: Tensor, previous: DataSolution | None = None, added: Tensor | None = None
    ) -> DataSolution:
        return self.step(self.side.moved(centre), previous, added)


def _flat(z: Tensor) -> Tensor:
    """Without a copy, if the rank is innermost in memory."""
    return z.permute(1, 2, 0).flatten()


def beside_cube(shot: Shot, multiplier: Tensor) -> Tensor:
    """What a multiplier puts down to noise and to the mask's error."""
    return (shot.ridge * multiplier + shot.mask_error(multiplier)) * shot.used


def _explained(operator: Operator, basis: Basis, multiplier: Tensor) -> Tensor:
    """H E Eᵀ Hᵀ multiplier."""
    coefficients = basis.gradient_to_coefficients(operator.adjoint(multiplier))
    return operator.forward(basis.to_cube(coefficients))
