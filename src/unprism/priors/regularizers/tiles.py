"""Within a small tile a scene has few colours, and each colour's picture is sparse in cosines."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.errors import require
from unprism.filters import dct_matrix, mirrored
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser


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
        self.dct = torch.kron(dct_matrix(size), dct_matrix(size)).to(like)
        index = torch.arange(size)
        near = torch.eye(size) + 0.2 * ((index[:, None] - index).abs() == 1)
        near /= near.sum(0)
        frequency = torch.hypot(index[:, None] / size, index / size).flatten()
        pooling = torch.kron(near, near) * ((frequency + 0.1) / 0.4) ** -tilt / strength**2
        # Squared guide coefficients times this give each frequency's signal-to-noise ratio.
        self.pooling = pooling.to(like)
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
        axes = _leading_axes(guide.mT @ guide, colours)
        ratio = (axes @ guide.mT @ self.dct.T).square_() @ self.pooling
        kept = (axes @ noisy.mT @ self.dct.T).mul_(ratio).div_(ratio.add_(1))
        kept[..., 0] = 0  # the mean passes whole, in all colours
        mean = noisy.mean(1, keepdim=True)
        clean = torch.baddbmm(mean, (kept @ self.dct).mT, axes, out=noisy)

        picture = guide.view(tall, size, wide, size, rank)
        picture.copy_(clean.view(tall, wide, size, size, rank).transpose(1, 2))
        picture = picture.view(tall * size, wide * size, rank)
        return picture[down : down + self.rows, right : right + self.cols].flatten(0, 1)


def _leading_axes(scatter: Tensor, count: int) -> Tensor:
    """Nearly the leading eigenvectors of each matrix, as rows; the matrices are overwritten.

    This is a pivoted Cholesky factorization, orthogonalised: far cheaper than `eigh`, which also
    waits on the host. The ridge keeps the axes orthogonal where a tile has fewer colours.
    """
    diagonal = scatter.diagonal(dim1=1, dim2=2)
    diagonal += 1e-5 * diagonal.sum(1, keepdim=True) + 1e-9
    axes = []
    for k in range(count):
        pivot = diagonal.argmax(1)[:, None, None].expand(-1, 1, scatter.shape[2])
        axis = F.normalize(scatter.gather(1, pivot), dim=2, eps=1e-30)
        axes.append(axis)
        if k + 1 < count:
            image = axis @ scatter
            scatter.addcmul_(image.mT, image / (image * axis).sum(2, keepdim=True), value=-1)
    return torch.cat(axes, dim=1)
