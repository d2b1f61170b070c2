"""Isotropic total variation."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unprism.errors import require
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser


@dataclass(frozen=True)
class Tv:
    """argmin ½|u - noisy|² + strength · TV(u), by `steps` of Chambolle's (2004) iteration.

    `coupled` takes one norm over all channels. `warm` starts each call from the last one's dual.
    """

    steps: int = 5
    coupled: bool = False
    warm: bool = False

    def __post_init__(self) -> None:
        require(self.steps >= 1, "steps must be at least 1")

    def denoiser(
        self, estimate: Tensor, strength: float, basis: Basis, random: torch.Generator
    ) -> Denoiser:
        dual = estimate.new_zeros(2, *estimate.shape)

        def denoise(noisy: Tensor, guide: Tensor) -> Tensor:
            noisy = noisy.contiguous()
            clean = noisy - _differences_adjoint(dual) if self.warm else noisy
            if not self.warm:
                dual.zero_()
            for _ in range(self.steps):
                slope = _differences(clean)
                size = torch.addcmul(slope[0].square(), slope[1], slope[1])
                size = size.sum(0) if self.coupled else size
                dual.add_(slope, alpha=0.25).div_(size.sqrt_().mul_(0.25 / strength).add_(1))
                clean = noisy - _differences_adjoint(dual)
            return clean

        return denoise


def _differences(z: Tensor) -> Tensor:
    """(right and down, channel, row, col); zero where a pixel has no such neighbour."""
    result = z.new_zeros(2, *z.shape)
    torch.sub(z[:, :, 1:], z[:, :, :-1], out=result[0, :, :, :-1])
    torch.sub(z[:, 1:], z[:, :-1], out=result[1, :, :-1])
    return result


def _differences_adjoint(flows: Tensor) -> Tensor:
    right, down = flows[0, :, :, :-1], flows[1, :, :-1]
    z = torch.zeros_like(flows[0])
    z[:, :, 1:] += right
    z[:, :, :-1] -= right
    z[:, 1:] += down
    z[:, :-1] -= down
    return z
