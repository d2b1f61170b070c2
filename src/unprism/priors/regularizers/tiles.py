"""Within a small tile a scene has few colours, and each colour's picture is sparse in cosines."""

import itertools
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unprism.errors import require
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser
from unprism.priors.shrinkage import Wiener, leading_axes
from unprism.priors.tiling import spread_offsets, tile_rows


@dataclass(frozen=True)
class Tiles:
    """Wiener shrinkage of each tile in its own leading `colours` and the 2-D DCT.

    The guide gives the colours and each coefficient's variance, so a call is the prox of a
    reweighted quadratic R. Each call averages `grids` tilings at different offsets, taking
    their tile sizes in turn from `sizes`. Variances are damped as frequency^-tilt.
    """

    sizes: tuple[int, ...] = (20, 6, 12, 6)
    grids: int = 2
    colours: int = 4
    tilt: float = 0.7

    def __post_init__(self) -> None:
        require(self.sizes and all(2 <= s <= 32 for s in self.sizes), "sizes must be 2 to 32")
        require(self.grids >= 1 and self.colours >= 1, "grids and colours must be at least 1")

    def draft(self) -> "Tiles":
        return replace(self, grids=1)

    def wiener(self, size: int, strength: float, like: Tensor) -> Wiener:
        return Wiener(size, self.tilt, strength, like)

    def denoiser(
        self, estimate: Tensor, strength: float, basis: Basis, random: torch.Generator
    ) -> Denoiser:
        wieners = {size: self.wiener(size, strength, estimate) for size in self.sizes}
        offsets = {size: spread_offsets(size, random) for size in self.sizes}
        colours, sizes = min(self.colours, len(estimate)), itertools.cycle(self.sizes)

        def denoise(noisy: Tensor, guide: Tensor) -> Tensor:
            noisy, guide = (z.permute(1, 2, 0).contiguous() for z in (noisy, guide))
            mean = torch.empty_like(noisy)
            for done, size in enumerate(itertools.islice(sizes, self.grids)):
                for part in tile_rows(size, next(offsets[size]), noisy):
                    tiles = _shrunk(part.cut(noisy), part.cut(guide), colours, wieners[size])
                    if done:
                        mean[part.rows].lerp_(part.paste(tiles), 1 / (done + 1))
                    else:
                        mean[part.rows] = part.paste(tiles)
            return mean.permute(2, 0, 1)

        return denoise


def _shrunk(noisy: Tensor, guide: Tensor, colours: int, wiener: Wiener) -> Tensor:
    """Of (tile, pixel, channel) tiles. The guide's lose their means."""
    means, guide_means = noisy.mean(1, keepdim=True), guide.mean(1, keepdim=True)
    guide -= guide_means
    axes = leading_axes(guide.mT @ guide, colours)
    kept, means = wiener(axes @ noisy.mT, axes @ guide.mT, means, guide_means)
    return torch.baddbmm(means, kept.mT, axes)
