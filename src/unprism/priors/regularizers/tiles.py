"""Within a small tile a scene has few colours, and each colour's picture is sparse in cosines."""

import itertools
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from unprism.errors import require
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser
from unprism.priors.shrinkage import Wiener, leading_axes
from unprism.priors.tiling import tiling


@dataclass(frozen=True)
class Tiles:
    """Wiener shrinkage of each tile in its own leading `colours` and the 2-D DCT.

    The guide gives the colours and each coefficient's variance, so a call is the prox of a
    reweighted quadratic R. Each call averages `grids` tilings at random offsets, taking their
    tile sizes in turn from `sizes`. Variances are damped as frequency^-tilt.
    """

    sizes: tuple[int, ...] = (20, 6, 12, 6)
    grids: int = 2
    colours: int = 4
    tilt: float = 0.7

    def __post_init__(self) -> None:
        require(self.sizes and all(2 <= s <= 32 for s in self.sizes), "sizes must be 2 to 32")
        require(self.grids >= 1 and self.colours >= 1, "grids and colours must be at least 1")

    def wiener(self, size: int, strength: float, like: Tensor) -> Wiener:
        return Wiener(size, self.tilt, strength, like)

    def denoiser(
        self, estimate: Tensor, strength: float, basis: Basis, random: torch.Generator
    ) -> Denoiser:
        wiener = cache(lambda size: self.wiener(size, strength, estimate))
        colours, sizes = min(self.colours, len(estimate)), itertools.cycle(self.sizes)

        def shrink(noisy: Tensor, guide: Tensor, size: int) -> Tensor:
            down, right = torch.randint(size, (2,), generator=random).tolist()
            grid = tiling(size, (down, right), estimate)
            noisy, guide = grid.cut(noisy), grid.cut(guide)
            means, guide_means = noisy.mean(1, keepdim=True), guide.mean(1, keepdim=True)
            guide -= guide_means
            axes = leading_axes(guide.mT @ guide, colours)
            kept, means = wiener(size)(axes @ noisy.mT, axes @ guide.mT, means, guide_means)
            return grid.paste(torch.baddbmm(means, kept.mT, axes))

        def denoise(noisy: Tensor, guide: Tensor) -> Tensor:
            total = shrink(noisy, guide, next(sizes))
            for _ in range(self.grids - 1):
                total = total + shrink(noisy, guide, next(sizes))
            return total / self.grids if self.grids > 1 else total

        return denoise
