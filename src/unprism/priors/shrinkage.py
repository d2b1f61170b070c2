"""Wiener shrinkage of small tiles, along their own leading axes and in the 2-D DCT."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.filters import dct_matrix


class TileCosines:
    """The 2-D DCT, from (..., pixel) tiles to (frequency, ...) coefficients, and back.

    Each product with a transposed operand transforms one axis and moves it to the other end, so
    that no step needs a copy.
    """

    def __init__(self, size: int, device: torch.device, dtype: torch.dtype) -> None:
        index = torch.arange(size)
        near = torch.eye(size) + 0.2 * ((index[:, None] - index).abs() == 1)
        self.size, self.matrix = size, dct_matrix(size).to(device, dtype)
        self.near = (near / near.sum(1, keepdim=True)).to(device, dtype)

    @staticmethod
    def frequencies(size: int) -> tuple[Tensor, Tensor]:
        """Down and across, for each coefficient, from 0 to nearly 1."""
        down, across = (torch.cartesian_prod(*[torch.arange(size)] * 2) / size).T
        return down, across

    def of(self, tiles: Tensor) -> Tensor:
        """The tiles' means are dropped."""
        half = self.matrix @ tiles.reshape(-1, self.size).T
        coefficients = (self.matrix @ half.view(-1, self.size).T).view(-1, *tiles.shape[:-1])
        coefficients[0] = 0
        return coefficients

    def to_tiles(self, coefficients: Tensor) -> Tensor:
        half = coefficients.reshape(self.size, -1).T @ self.matrix
        return (half.view(self.size, -1).T @ self.matrix).view(*coefficients.shape[1:], -1)

    def pooled(self, powers: Tensor) -> Tensor:
        """Each frequency with its neighbours."""
        down = (self.near @ powers.view(self.size, -1)).view(self.size, self.size, -1)
        return torch.bmm(self.near.expand(self.size, -1, -1), down).view_as(powers)


_cosines = lru_cache(maxsize=32)(TileCosines)


class Wiener:
    """Shrinks (tile, colour, pixel) tiles of one size, and drops their means.

    A coefficient's variance is its square in the guide, pooled with its neighbouring
    frequencies' and damped as frequency^-tilt. The noise's variance is strength².
    """

    def __init__(self, size: int, tilt: float, strength: float, like: Tensor) -> None:
        self.cosines = _cosines(size, like.device, like.dtype)
        frequency = torch.hypot(*TileCosines.frequencies(size))
        self.damping = (((frequency + 0.1) / 0.4) ** -tilt / strength**2).to(like)[:, None, None]

    def __call__(
        self, noisy: Tensor, guide: Tensor, means: Tensor, guide_means: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The shrunk tiles, and the (tile, 1, channel) means to put them on."""
        noisy, guide = (self.cosines.of(tiles.transpose(0, 1)) for tiles in (noisy, guide))
        kept, means = self.shrunk(noisy, guide, means, guide_means)
        return self.cosines.to_tiles(kept).transpose(0, 1), means

    def ratio(self, guide_powers: Tensor) -> Tensor:
        """Of each coefficient's variance to the noise's."""
        return self.cosines.pooled(guide_powers).mul_(self.damping)

    def shrunk(
        self, noisy: Tensor, guide: Tensor, means: Tensor, guide_means: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Of (frequency, colour, tile) coefficients."""
        ratio = self.ratio(guide.square())
        return noisy * ratio / (ratio + 1), means


def leading_axes(scatter: Tensor, count: int) -> Tensor:
    """Nearly the leading eigenvectors of each matrix, as rows.

    This is a pivoted Cholesky factorization, orthogonalised: far cheaper than `eigh`, which also
    waits on the host. The ridge keeps the axes orthogonal where a tile has fewer colours.
    """
    size = scatter.shape[1]
    diagonal = scatter.diagonal(dim1=1, dim2=2)
    ridge = 1e-5 * diagonal.sum(1, keepdim=True) + 1e-9
    left = (diagonal + ridge)[:, None]  # the diagonal of the Schur complement
    ridge, index = ridge[:, None], torch.arange(size, device=scatter.device)
    axes, factors = list[Tensor](), list[Tensor]()
    for k in range(count):
        pivot = left.argmax(2, keepdim=True)
        axis = scatter.gather(1, pivot.expand(-1, 1, size)) + ridge * (index == pivot)
        for factor in factors:
            axis = axis.addcmul(factor, factor.gather(2, pivot), value=-1)
        axes.append(axis := F.normalize(axis, dim=2, eps=1e-30))
        if k + 1 < count:
            image = torch.addcmul(axis @ scatter, ridge, axis)
            for factor in factors:
                image = image.addcmul(factor, (factor * axis).sum(2, keepdim=True), value=-1)
            factors.append(image * (image * axis).sum(2, keepdim=True).clamp(min=1e-30).rsqrt())
            left = left.addcmul(factors[-1], factors[-1], value=-1)
    return torch.cat(axes, dim=1)
