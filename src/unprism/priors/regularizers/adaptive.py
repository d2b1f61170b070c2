"""A quadratic prior whose weights follow the estimate's local colours and edges."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unprism.errors import require
from unprism.filters import blur
from unprism.priors.basis import Basis
from unprism.priors.differences import differences, differences_adjoint
from unprism.priors.regularizers import Denoiser


@dataclass(frozen=True)
class Adaptive:
    """R(z) = ½ Σ a(p, d) Δzᵀ W(p) Δz, over pixels p and four directions d.

    W is the inverse local covariance of spectral changes, so a change is cheap along colours
    that already change nearby, and along the pixel's own. a is large along an edge. Changes
    under `flat` times the strength count as none. The prox takes `steps` of preconditioned CG.
    Memory grows with the rank squared: use it with a rank near 10.
    """

    steps: int = 4
    flat: float = 0.05

    def __post_init__(self) -> None:
        require(self.steps >= 1 and self.flat > 0, "steps and flat must be positive")

    def denoiser(
        self, estimate: Tensor, strength: float, basis: Basis, random: torch.Generator
    ) -> Denoiser:
        last = estimate.contiguous()
        spectral, direction = self.weights(last, strength)
        preconditioner = _inverse(2 * direction.sum(0) * spectral + _identity(last))

        def normal(z: Tensor) -> Tensor:
            return z + differences_adjoint(_apply(spectral, differences(z, 4)) * direction)

        def denoise(noisy: Tensor, guide: Tensor) -> Tensor:
            nonlocal last
            residual, search, previous = noisy.contiguous() - normal(last), 0 * last, 1.0
            for _ in range(self.steps):
                smoothed = _apply(preconditioner, residual)
                size = (residual * smoothed).sum() + 1e-30
                search = smoothed + size / previous * search
                image = normal(search)
                length = size / ((search * image).sum() + 1e-30)
                last, residual, previous = last + length * search, residual - length * image, size  # type: ignore[assignment]
            return last

        return denoise

    def weights(self, z: Tensor, strength: float) -> tuple[Tensor, Tensor]:
        """strength · W as (rank, rank, row, col), and a as (direction, 1, row, col)."""
        changes, tiny = differences(z, 4), (self.flat * strength) ** 2
        outer = sum(change[:, None] * change for change in changes[:2])
        assert isinstance(outer, Tensor)
        covariance = blur(outer, 1) + 0.1 * blur(outer, 3)
        trace = covariance.diagonal().sum(-1)
        hue = z / (z.square().sum(0).sqrt() + 0.01)
        covariance += trace * hue[:, None] * hue + _identity(z) * (tiny + 0.15 * trace)
        lengths = z.new_tensor([1, 1, 0.5, 0.5])[:, None, None]
        energy = blur(changes.square().sum(1) * lengths, 1.5) + tiny
        along = energy.mean(0) / energy
        spectral = _inverse(covariance) * (strength * (trace + tiny).sqrt())
        return spectral, (along / along.mean(0).sqrt() * lengths)[:, None]


def _identity(z: Tensor) -> Tensor:
    return torch.eye(len(z), dtype=z.dtype, device=z.device)[..., None, None]


def _inverse(matrices: Tensor) -> Tensor:
    inverses: Tensor = torch.linalg.inv_ex(matrices.permute(2, 3, 0, 1)).inverse
    return inverses.permute(2, 3, 0, 1).contiguous()


def _apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    result = matrices[:, 0] * vectors.narrow(-3, 0, 1)
    for k in range(1, len(matrices)):
        result.addcmul_(matrices[:, k], vectors.narrow(-3, k, 1))
    return result
