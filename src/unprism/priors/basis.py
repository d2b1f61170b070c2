"""The spectral subspace x = E z, in which the regularizers and the ADMM penalty are measured."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.errors import require
from unprism.filters import dct_matrix

# A learnt covariance is flattened and blended with the smooth one, since the estimate that it
# comes from lacks the fine spectral detail that is still to be found.
FLATTENING, SMOOTH_SHARE = 0.7, 0.1


@dataclass(frozen=True, eq=False)
class Basis:
    """E and its left inverse, both (band, rank); None for the bands themselves.

    Coefficient images are (rank, row, col) with the rank innermost in memory.
    """

    synthesis: Tensor | None = None
    analysis: Tensor | None = None

    @property
    def covariance(self) -> Tensor | None:
        return None if self.synthesis is None else self.synthesis @ self.synthesis.T

    def to_cube(self, z: Tensor) -> Tensor:
        return _expand(self.synthesis, z)

    def to_coefficients(self, x: Tensor) -> Tensor:
        return _contract(self.analysis, x)

    def clipped_at_zero(self, z: Tensor) -> Tensor:
        if self.synthesis is None or self.analysis is None:
            return z.relu()
        # The cube is never needed band by band here, so the bands stay innermost.
        return (((z.flatten(1).T @ self.synthesis.T).relu_()) @ self.analysis).T.view_as(z)

    def gradient_to_coefficients(self, gradient: Tensor) -> Tensor:
        """Eᵀ g. Duals and gradients change basis by the transposes."""
        return _contract(self.synthesis, gradient)

    def gradient_to_cube(self, gradient: Tensor) -> Tensor:
        return _expand(self.analysis, gradient)


def _expand(matrix: Tensor | None, z: Tensor) -> Tensor:
    return z if matrix is None else (matrix @ z.flatten(1)).unflatten(1, z.shape[1:])


def _contract(matrix: Tensor | None, x: Tensor) -> Tensor:
    return x if matrix is None else (x.flatten(1).T @ matrix).T.unflatten(1, x.shape[1:])


@dataclass(frozen=True)
class Subspace:
    """At most `rank` cosines, number k damped by (1 + k)^decay; `learn` fits them to the scene."""

    rank: int = 24
    decay: float = 0.9
    learn: bool = True

    def __post_init__(self) -> None:
        require(self.rank >= 1, "rank must be at least 1")
        require(0 <= self.decay <= 3, "decay must lie between 0 and 3")

    def basis(self, estimate: Tensor, trusted: bool) -> Basis:
        """The basis for the next round; it is learnt only from a `trusted` estimate."""
        bands = len(estimate)
        axes = dct_matrix(bands).T.double()
        variances = bands * torch.arange(1.0, bands + 1).double() ** (-2 * self.decay)
        if self.learn and trusted:
            values, vectors = torch.linalg.eigh(_edge_covariance(estimate).cpu().double())
            values = values.clamp(min=1e-20) ** FLATTENING
            learnt = vectors * (values / values.sum() * variances.sum()) @ vectors.T
            variances, axes = torch.linalg.eigh(
                learnt.lerp(axes * variances @ axes.T, SMOOTH_SHARE)
            )
            variances, axes = variances.flip(0), axes.flip(1)
            # Signs are pinned to the cosines', so that they do not flip from round to round.
            axes = axes * torch.ones(bands).copysign((axes * dct_matrix(bands).T).sum(0))
        axes, spread = axes[:, : self.rank], variances[: self.rank].sqrt()
        return Basis(*(m.contiguous().to(estimate) for m in (axes * spread, axes / spread)))


def _edge_covariance(x: Tensor) -> Tensor:
    """The covariance of spectral changes, with the strongest edges tempered."""
    coarse = F.avg_pool2d(x, 2, ceil_mode=True)
    changes = torch.cat([coarse.diff(dim=axis).flatten(1) for axis in (1, 2)], dim=1)
    changes = changes / (changes.square().sum(0) / len(x) + 4e-5).pow(0.25)
    return changes @ changes.T
