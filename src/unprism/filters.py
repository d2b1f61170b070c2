"""Small image filters over the last two axes, shared by priors and solvers."""

import math

import torch
from torch import Tensor


def _gaussian_taps(sigma: float, radius: int) -> list[float]:
    taps = [math.exp(-(k**2) / (2 * sigma**2)) for k in range(-radius, radius + 1)]
    return [tap / sum(taps) for tap in taps]


def _correlate(images: Tensor, taps: list[float]) -> Tensor:
    """Apply the taps along both axes, keeping only the region that they fully cover."""
    for axis in (-2, -1):
        length = images.shape[axis] - len(taps) + 1
        total = images.narrow(axis, 0, length) * taps[0]
        for start, tap in enumerate(taps[1:], 1):
            total.add_(images.narrow(axis, start, length), alpha=tap)
        images = total
    return images


def mirrored(start: int, stop: int, size: int, device: torch.device) -> Tensor:
    """The indices start..stop-1, reflected into 0..size-1 as often as it takes."""
    folded = torch.arange(start, stop, device=device) % (2 * size)
    return torch.minimum(folded, 2 * size - 1 - folded)


def blur(images: Tensor, sigma: float) -> Tensor:
    radius = int(2 * sigma + 0.5)
    for axis in (-2, -1):
        size = images.shape[axis]
        images = images.index_select(axis, mirrored(-radius, size + radius, size, images.device))
    return _correlate(images, _gaussian_taps(sigma, radius))


def weighted_blur(images: Tensor, weights: Tensor, sigma: float) -> Tensor:
    """A local mean that fills in pixels of zero weight from their neighbours."""
    return blur(images * weights, sigma) / blur(weights, sigma).clamp(min=1e-8)


def dct_matrix(size: int) -> Tensor:
    """The orthonormal DCT-II, one frequency a row."""
    index = torch.arange(size)
    cosines = torch.cos(torch.pi * index[:, None] * (index + 0.5) / size)
    return cosines / cosines.norm(dim=1, keepdim=True)


def quantile(values: Tensor, share: float) -> Tensor:
    """Unlike torch's own, it takes any number of values, and does not sort them."""
    return values.flatten().kthvalue(max(1, int(share * values.numel()))).values


def rms(values: Tensor) -> Tensor:
    return torch.linalg.vector_norm(values) / values.numel() ** 0.5
