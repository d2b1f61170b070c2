"""A side camera's picture on the cube's grid."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

# Of the Lanczos kernel. Fewer would soften the fine detail that a side picture is there to give.
LOBES = 4


@dataclass(frozen=True)
class Placement:
    """Where the cube's pixels lie in a picture: matrix · (row, col) + shift, from both centres."""

    matrix: tuple[float, float, float, float] = (1.0, 0.0, 0.0, 1.0)  # row by row
    shift: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def similar(cls, scale: float, degrees: float = 0.0) -> "Placement":
        cos, sin = (scale * f(math.radians(degrees)) for f in (math.cos, math.sin))
        return cls((cos, -sin, sin, cos))

    @property
    def scale(self) -> float:
        """The picture's pixels for one of the cube's."""
        a, b, c, d = self.matrix
        return math.sqrt(abs(a * d - b * c))

    @property
    def degrees(self) -> float:
        """How far the scene is turned in the picture, anticlockwise."""
        a, b, c, d = self.matrix
        return math.degrees(math.atan2(c - b, a + d))

    def after(self, first: "Placement") -> "Placement":
        """For a grid that `first` places in the cube's."""
        (a, b, c, d), (e, f, g, h), (down, right) = self.matrix, first.matrix, first.shift
        return Placement(
            (a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h),
            (self.shift[0] + a * down + b * right, self.shift[1] + c * down + d * right),
        )

    def coordinates(self, picture: Tensor, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
        """The picture's row and column at each pixel of a grid of this shape."""
        (a, b, c, d), (height, width) = self.matrix, picture.shape[-2:]
        rows, cols = centred(shape[0], picture)[:, None], centred(shape[1], picture)
        return (
            a * rows + b * cols + (self.shift[0] + (height - 1) / 2),
            c * rows + d * cols + (self.shift[1] + (width - 1) / 2),
        )


def centred(size: int, like: Tensor) -> Tensor:
    return torch.arange(size, dtype=like.dtype, device=like.device) - (size - 1) / 2


def resampled(picture: Tensor, placement: Placement, shape: tuple[int, int]) -> Tensor:
    """(channel, row, col), without the detail that the grid cannot hold.

    One pass along the rows and one down the columns, which suits turns of a few degrees.
    """
    (a, b, c, d), (height, width) = placement.matrix, picture.shape[-2:]
    cols = centred(shape[1], picture)
    rows = (centred(height, picture)[:, None] - placement.shift[0] - b * cols) / a
    across = c * rows + d * cols + (placement.shift[1] + (width - 1) / 2)
    narrowed = _interpolated(picture, across, -1, placement.scale)
    return _interpolated(narrowed, placement.coordinates(picture, shape)[0], -2, placement.scale)


def covered(usable: Tensor, placement: Placement, shape: tuple[int, int]) -> Tensor:
    """The grid's pixels that lie in the picture, and whose nearest pixel there is `usable`."""
    rows, cols = (at.round().long() for at in placement.coordinates(usable.float(), shape))
    height, width = usable.shape[-2:]
    inside = (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
    return inside & usable[..., rows.clamp(0, height - 1), cols.clamp(0, width - 1)]


def _interpolated(pictures: Tensor, places: Tensor, axis: int, scale: float) -> Tensor:
    stretch = max(scale, 1.0)
    reach, below = math.ceil(LOBES * stretch), places.floor()
    total, weights = pictures.new_zeros(len(pictures), *places.shape), torch.zeros_like(places)
    for tap in range(1 - reach, reach + 1):
        weight = _lanczos((places - below - tap) / stretch)
        index = (below + tap).clamp(0, pictures.shape[axis] - 1).long()
        total.addcmul_(pictures.gather(axis, index.expand_as(total)), weight)
        weights += weight
    return total / weights


def _lanczos(distance: Tensor) -> Tensor:
    angle = math.pi * distance.abs().clamp(1e-4, LOBES)
    return LOBES * angle.sin() * (angle / LOBES).sin() / angle.square()
