"""Cuts pictures into square tiles, and puts tiles back together."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from unprism.devices import part_count
from unprism.filters import mirrored

# Steps of these shares of a tile leave no two offsets close (Roberts' R2 sequence).
EVEN_STEPS = 0.7548776662, 0.5698402910


@dataclass(frozen=True, eq=False)
class TileRows:
    """Some rows of one grid. The picture's borders are mirrored to fill the outermost tiles."""

    size: int
    rows: slice  # of the picture
    into_tiles: Tensor  # for each place in the tiles, its pixel of the whole picture
    into_picture: Tensor  # for each pixel of these rows, its place in the tiles

    def cut(self, pixels: Tensor) -> Tensor:
        """The whole picture's (row, col, channel) to (tile, pixel, channel)."""
        tiles = pixels.flatten(0, 1).index_select(0, self.into_tiles)
        return tiles.unflatten(0, (-1, self.size**2))

    def paste(self, tiles: Tensor) -> Tensor:
        """To the (row, col, channel) of these rows."""
        pixels = tiles.flatten(0, 1).index_select(0, self.into_picture.flatten())
        return pixels.unflatten(0, self.into_picture.shape)


def spread_offsets(size: int, random: torch.Generator) -> Iterator[tuple[int, int]]:
    """From a random start. Grids that nearly coincide would repeat each other's errors."""
    start = torch.rand(2, generator=random).tolist()
    for count in itertools.count():
        down, right = ((at + count * step) % 1 for at, step in zip(start, EVEN_STEPS, strict=True))
        yield int(down * size), int(right * size)


def tile_rows(size: int, offsets: tuple[int, int], like: Tensor) -> Iterator[TileRows]:
    """The grid that starts `offsets` above and left of a (row, col, channel) picture, in parts."""
    (rows, cols, _), device, (down, right) = like.shape, like.device, offsets
    tall, wide = -(-(rows + down) // size), -(-(cols + right) // size)
    col_source = mirrored(-right, wide * size - right, cols, device).view(1, wide, 1, size)
    col = torch.arange(right, cols + right, device=device)
    col_place = col // size * size**2 + col % size
    height = size * -(-tall // part_count(like.numel(), device))
    for top in range(-down, rows, height):
        bottom = min(top + height, tall * size - down)
        row_source = mirrored(top, bottom, rows, device).view(-1, 1, size, 1)
        inside = slice(max(top, 0), min(bottom, rows))
        row = torch.arange(inside.start - top, inside.stop - top, device=device)
        row_place = row // size * (wide * size**2) + row % size * size
        into_tiles = (row_source * cols + col_source).flatten()
        yield TileRows(size, inside, into_tiles, row_place[:, None] + col_place)
