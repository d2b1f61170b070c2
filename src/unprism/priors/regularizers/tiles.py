"""Within a small tile a scene has few colours, and each colour's picture is sparse in cosines."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unprism.errors import require
from unprism.filters import mirrored
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser
from unprism.priors.shrinkage import Wiener, leading_axes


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

    def denoiser(
        self, estimate: Tensor, strength: float, basis: Basis, random: torch.Generator
    ) -> Denoiser:
        tilings = [_Tiling(size, estimate, self.tilt, strength) for size in self.sizes]
        colours, turn = min(self.colours, len(estimate)), 0

        def denoise(noisy: Tensor, guide: Tensor) -> Tensor:
            nonlocal turn
            pixels, guide_pixels = (z.flatten(1).T.contiguous() for z in (noisy, guide))
            total = None
            for _ in range(self.grids):
                tiling, turn = tilings[turn % len(tilings)], turn + 1
                down, right = torch.randint(tiling.size, (2,), generator=random).tolist()
                clean = tiling.shrink(pixels, guide_pixels, down, right, colours)
                total = clean if total is None else total.add_(clean)
            assert total is not None
            return total.div_(self.grids).T.unflatten(1, noisy.shape[1:])

        return denoise


class _Tiling:
    """The transforms and pixel order for tiles of one size."""

    def __init__(self, size: int, like: Tensor, tilt: float, strength: float) -> None:
        self.size, (self.rows, self.cols) = size, like.shape[1:]
        self.wiener = Wiener(size, tilt, strength, like)
        self.row_source, self.col_source = (
            mirrored(-size, length + size, length, like.device) for length in like.shape[1:]
        )

    def shrink(self, pixels: Tensor, guide: Tensor, down: int, right: int, colours: int) -> Tensor:
        size, rank = self.size, pixels.shape[1]
        tall, wide = -(-(self.rows + down) // size), -(-(self.cols + right) // size)
        rows = self.row_source.narrow(0, size - down, tall * size).view(tall, 1, size, 1)
        cols = self.col_source.narrow(0, size - right, wide * size).view(wide, 1, size)
        order = (rows * self.cols + cols).flatten()
        noisy, guide = (z.index_select(0, order).view(-1, size**2, rank) for z in (pixels, guide))

        guide -= guide.mean(1, keepdim=True)
        axes = leading_axes(guide.mT @ guide, colours)
        kept = self.wiener(axes @ noisy.mT, axes @ guide.mT)
        clean = torch.baddbmm(noisy.mean(1, keepdim=True), kept.mT, axes)

        picture = clean.view(tall, wide, size, size, rank).transpose(1, 2)
        picture = picture.reshape(tall * size, wide * size, rank)
        return picture[down : down + self.rows, right : right + self.cols].flatten(0, 1)
