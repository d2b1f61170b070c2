"""The data step: the cube nearest to a centre that explains the snapshot."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from unprism.optics import Operator
from unprism.optics.gram import Gram
from unprism.priors.basis import Basis

# The ridge of a pixel of no weight: large beside HHᵀ, and far from float32's limits.
NO_WEIGHT = 1e8


@dataclass(frozen=True, eq=False)
class DataSolution:
    z: Tensor
    dark: Tensor  # one number: the dark level that y still held
    multiplier: Tensor  # at each detector pixel; z = centre + EᵀHᵀ multiplier


class DataStep(Protocol):
    """centre ↦ argmin ½ Σ w (y - HEz)² + penalty/2 |z - centre|², for coefficients z of x = Ez."""

    def __call__(self, centre: Tensor, residual: Tensor | None = None) -> DataSolution:
        """A `residual` stands in for y - HE·centre, which is how GAP changes y."""

    def residual(self, z: Tensor) -> Tensor:
        """y - HEz, and zero at pixels of no weight."""

    def whiten(self, residual: Tensor) -> Tensor:
        """The residual under the inverse of its covariance."""

    def mask_error(self, solution: DataSolution) -> Tensor | float:
        """The part of y that a solution explains by an error of the mask."""


class BandedDataStep:
    """The exact data step for one coded aperture, with two more unknowns:

        argmin ½ Σ w (y - HEz - Ad - dark)² + penalty/2 (|z - centre|² + |d|²)

    `dark` is solved for with `free_dark`. d is the error of a mask that has moved, and A is
    `error_operator`: H with the light that passes one unit of d for its mask. A pixel of the mask
    errs alike in all bands that a prism spreads.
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
    ) -> None:
        self.y, self.operator, self.basis = y, operator, basis
        self.used = weights > 0
        ridge = (penalty / weights.where(self.used, 1)).where(self.used, NO_WEIGHT)
        self.ridge = ridge.clamp(max=NO_WEIGHT)
        self.terms = [(operator, basis)]
        if error_operator:
            alike = y.new_ones(len(operator.offsets), 1) if operator.disperses else None
            self.terms.append((error_operator, Basis(alike)))
        self.gram = Gram([(h, e.covariance) for h, e in self.terms], self.ridge)
        self.whitened_ones = self.whiten(self.used.to(y)) * self.used if free_dark else None

    def __call__(self, centre: Tensor, residual: Tensor | None = None) -> DataSolution:
        residual = self.residual(centre) if residual is None else residual
        multiplier, dark = self.whiten(residual), residual.new_zeros(1)
        if self.whitened_ones is not None:
            dark = (self.whitened_ones * residual).sum()[None] / self.whitened_ones.sum()
            multiplier = multiplier - dark * self.whitened_ones
        change = self.basis.gradient_to_coefficients(self.operator.adjoint(multiplier))
        return DataSolution(change.add_(centre), dark, multiplier)

    def residual(self, z: Tensor) -> Tensor:
        return (self.y - self.operator.forward(self.basis.to_cube(z))) * self.used

    def whiten(self, residual: Tensor) -> Tensor:
        solved = self.gram.solve(residual)
        if not self._matrix_needs_gradient():
            return solved
        # Autograd cannot follow the factorization. One step of iterative refinement changes
        # nothing in value, and has the gradient that the implicit function theorem gives.
        fixed = solved.detach()
        product = self.ridge * fixed + sum(_explained(*term, fixed) for term in self.terms)
        return fixed + self.gram.solve(residual - product)

    def mask_error(self, solution: DataSolution) -> Tensor | float:
        return sum((_explained(*term, solution.multiplier) for term in self.terms[1:]), 0.0)

    def _matrix_needs_gradient(self) -> bool:
        parts = [self.ridge, self.basis.synthesis, *(operator.mask for operator, _ in self.terms)]
        return torch.is_grad_enabled() and any(p is not None and p.requires_grad for p in parts)


def _explained(operator: Operator, basis: Basis, multiplier: Tensor) -> Tensor:
    """H E Eᵀ Hᵀ multiplier."""
    coefficients = basis.gradient_to_coefficients(operator.adjoint(multiplier))
    return operator.forward(basis.to_cube(coefficients))
