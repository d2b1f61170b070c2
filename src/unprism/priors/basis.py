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
# A band that seems dark keeps this share of the mean's variance, so that it can still light up.
DARKEST_BAND = 0.005
# A direction with this share of the variance is kept even beyond the rank: a scene of many
# different narrow lines needs them all.
NEEDED_SHARE = 0.004
# Rounding leaves this much outside the first direction of a covariance of rank one.
ONE_COLOUR = 1e-5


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
    """`rank` cosines, number k damped by (1 + k)^decay; `learn` fits them to the scene."""

    rank: int = 24
    decay: float = 0.9
    learn: bool = True

    def __post_init__(self) -> None:
        require(self.rank >= 1, "rank must be at least 1")
        require(0 <= self.decay <= 3, "decay must lie between 0 and 3")

    def basis(self, estimate: Tensor) -> Basis:
        bands, rank = len(estimate), self.rank
        axes = cosines = dct_matrix(bands).T.double()
        variances = bands * torch.arange(1.0, bands + 1).double() ** (-2 * self.decay)
        if self.learn:
            covariance = _under_lamp(cosines * variances @ cosines.T, estimate)
            values, vectors = torch.linalg.eigh(_edge_covariance(estimate).cpu().double())
            # A start that gives all pixels one spectrum has no more to teach than the lamp.
            if values[:-1].sum() > ONE_COLOUR * values[-1]:
                values = values.clamp(min=1e-20) ** FLATTENING
                learnt = vectors * (values / values.sum() * variances.sum()) @ vectors.T
                covariance = learnt.lerp(covariance, SMOOTH_SHARE)
            variances, axes = (part.flip(-1) for part in torch.linalg.eigh(covariance))
            # Signs are pinned to the cosines', so that they do not flip from round to round.
            axes = axes * torch.ones(bands).copysign((axes * cosines).sum(0))
            rank = max(rank, int((variances > NEEDED_SHARE * variances.sum()).sum()))
        axes, spread = axes[:, :rank], variances[:rank].sqrt()
        return Basis(*(m.contiguous().to(estimate) for m in (axes * spread, axes / spread)))


def _under_lamp(covariance: Tensor, estimate: Tensor) -> Tensor:
    """Smooth reflectances under a lamp, such as a few lasers, that the mean spectrum shows."""
    spectrum = estimate.mean((1, 2)).cpu().double().clamp(min=0)
    lamp = (spectrum / (spectrum.mean() + 1e-30) + DARKEST_BAND).sqrt()
    lit = lamp[:, None] * covariance * lamp
    return lit * (covariance.trace() / lit.trace())


def _edge_covariance(x: Tensor) -> Tensor:
    """The covariance of spectral changes, with the strongest edges tempered."""
    coarse = F.avg_pool2d(x, 2, ceil_mode=True)
    changes = torch.cat([coarse.diff(dim=axis).flatten(1) for axis in (1, 2)], dim=1)
    changes = changes / (changes.square().sum(0) / len(x) + 4e-5).pow(0.25)
    return changes @ changes.T
