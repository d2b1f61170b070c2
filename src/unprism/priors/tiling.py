"""Cuts pictures into square tiles, and puts tiles back together."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unprism.filters import mirrored


@dataclass(frozen=True, eq=False)
class Tiling:
    """One grid over a picture, whose borders are mirrored to fill the outermost tiles."""

    size: int
    shape: tuple[int, int]
    into_tiles: Tensor  # for each place in the tiles, its pixel
    into_picture: Tensor  # for each pixel, its place in the tiles

    def cut(self, z: Tensor) -> Tensor:
        """(channel, row, col) to (tile, pixel, channel)."""
        pixels = z.flatten(1).T.contiguous()
        return pixels.index_select(0, self.into_tiles).view(-1, self.size**2, len(z))

    def paste(self, tiles: Tensor) -> Tensor:
        return tiles.flatten(0, 1).index_select(0, self.into_picture).T.unflatten(1, self.shape)


def tiling(size: int, offsets: tuple[int, int], like: Tensor, transposed: bool = False) -> Tiling:
    """The grid starts `offsets` above and left of the picture; `transposed` turns each tile."""
    (rows, cols), device = like.shape[1:], like.device
    down, right = offsets
    tall, wide = -(-(rows + down) // size), -(-(cols + right) // size)
    row_source = mirrored(-down, tall * size - down, rows, device).view(tall, 1, size, 1)
    col_source = mirrored(-right, wide * size - right, cols, device).view(1, wide, 1, size)
    row, col = (
        torch.arange(down, rows + down, device=device),
        torch.arange(right, cols + right, device=device),
    )
    row_stride, col_stride = size, 1
    if transposed:
        row_source, col_source, row_stride, col_stride = row_source.mT, col_source.mT, 1, size
    row_place = row // size * (wide * size**2) + row % size * row_stride
    col_place = col // size * size**2 + col % size * col_stride
    return Tiling(
        size,
        (rows, cols),
        (row_source * cols + col_source).flatten(),
        (row_place[:, None] + col_place).flatten(),
    )
