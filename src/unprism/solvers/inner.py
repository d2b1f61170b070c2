"""The x step: min ½ Σ w (y - Hx)² + λ R(x) + μ/2 |x - anchor|², on x = E z."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unprism.optics import Operator
from unprism.optics.gram import Gram
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser
from unprism.solvers.admm import Admm

# The slack of a pixel of no weight: large beside HHᵀ, and far from float32's limits.
NO_WEIGHT = 1e8


class DataStep:
    """c ↦ argmin ½ Σ w (y - HEz - Ad - dark)² + penalty/2 (|z - c|² + |d|²), exactly.

    With `free_dark`, the level that the detector reads without light is solved for too.
    d is the error of a mask that has moved, and A is `mask_error`: H with the light that passes
    one unit of d for its mask. A pixel of the mask errs alike in all bands that a prism spreads.
    """

    def __init__(
        self,
        y: Tensor,
        operator: Operator,
        basis: Basis,
        weights: Tensor,
        penalty: float,
        mask_error: Operator | None = None,
        free_dark: bool = False,
    ) -> None:
        self.y, self.operator, self.basis = y, operator, basis
        self.used = weights > 0
        slack = torch.where(self.used, penalty / weights, NO_WEIGHT).clamp(max=NO_WEIGHT)
        self.mask_error, self.multiplier = mask_error, torch.zeros_like(y)
        self.error_basis = Basis(
            y.new_ones(len(operator.offsets), 1) if any(operator.offsets) else None
        )
        terms = [(mask_error, self.error_basis.covariance)] if mask_error else []
        self.gram = Gram([(operator, basis.covariance), *terms], slack)
        self.dark = y.new_zeros(1)
        self.of_dark = self.gram.solve(self.used.to(y)) * self.used if free_dark else None

    def residual(self, z: Tensor) -> Tensor:
        return self.y - self.operator.forward(self.basis.to_cube(z))

    def correction(self, residual: Tensor) -> Tensor:
        self.multiplier = self.gram.solve(residual * self.used)
        if self.of_dark is not None:
            self.dark = (self.of_dark * residual).sum()[None] / self.of_dark.sum()
            self.multiplier -= self.dark * self.of_dark
        return self.basis.gradient_to_coefficients(self.operator.adjoint(self.multiplier))

    def blamed_on_mask(self) -> Tensor | float:
        """Ad of the last step."""
        if not self.mask_error:
            return 0.0
        error = self.error_basis.gradient_to_coefficients(self.mask_error.adjoint(self.multiplier))
        return self.mask_error.forward(self.error_basis.to_cube(error))

    def __call__(self, centre: Tensor) -> Tensor:
        return self.correction(self.residual(centre)).add_(centre)


@dataclass(eq=False)
class InnerAdmm:
    """Splits z = u; the engine's x is the data step's result, and its v the denoiser's."""

    engine: Admm
    data: DataStep
    denoise: Denoiser
    anchor: Tensor | None
    mu: float

    def step(self) -> Tensor:
        self.engine.step(self._fit_data, self._denoise)
        return self.engine.v

    def _fit_data(self, point: Tensor) -> Tensor:
        if self.anchor is not None:
            point = point.lerp(self.anchor, self.mu / (self.engine.penalty + self.mu))
        return self.data(point)

    def _denoise(self, noisy: Tensor) -> Tensor:
        return self.denoise(noisy, self.engine.x.lerp(self.engine.v, 0.5))


@dataclass(eq=False)
class Gap:
    """Accelerated generalized alternating projection (Yuan, 2016), the usual baseline."""

    z: Tensor
    carried: Tensor
    data: DataStep
    denoise: Denoiser

    def step(self) -> Tensor:
        data = self.data
        # What the dark level and the mask's error explain would pile up if it were carried.
        explained = data.dark + data.blamed_on_mask()
        residual = data.residual(self.z)
        self.carried = self.carried + (residual - explained) * data.used
        self.z = self.denoise(self.z + data.correction(residual + self.carried), self.z)
        return self.z
