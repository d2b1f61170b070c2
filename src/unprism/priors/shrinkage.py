"""Wiener shrinkage of small tiles, along their own leading axes and in the 2-D DCT."""

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.filters import dct_matrix


class Wiener:
    """Shrinks (..., pixel) tiles of one size, and drops their means.

    A coefficient's variance is its square in the guide, pooled with its neighbouring
    frequencies' and damped as frequency^-tilt. The noise's variance is strength².
    """

    def __init__(self, size: int, tilt: float, strength: float, like: Tensor) -> None:
        index = torch.arange(size)
        near = torch.eye(size) + 0.2 * ((index[:, None] - index).abs() == 1)
        near /= near.sum(0)
        frequency = torch.hypot(index[:, None] / size, index / size).flatten()
        pooling = torch.kron(near, near) * ((frequency + 0.1) / 0.4) ** -tilt / strength**2
        self.pooling = pooling[1:, 1:].contiguous().to(like)
        self.dct = torch.kron(dct_matrix(size), dct_matrix(size))[1:].to(like)

    def __call__(self, noisy: Tensor, guide: Tensor) -> Tensor:
        ratio = (guide @ self.dct.T).square_() @ self.pooling
        return (noisy @ self.dct.T).mul_(ratio).div_(ratio + 1) @ self.dct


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
    axes, factors = [], []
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
