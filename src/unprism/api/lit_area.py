"""Finds the part of a sensor that a mask's picture covers."""

from dataclasses import dataclass

import numpy as np

from unprism.data import Array

# A line is outside the mask if it has under this share of the pattern's contrast, above the noise.
EDGE_SHARE = 0.06
# Lines with more than this share, noise included, are no dark border but a dim part of the mask.
BORDER_SHARE = 0.3
# The blur's tail is not background.
TAIL = 3


@dataclass(frozen=True)
class Crop:
    top: int
    left: int
    height: int
    width: int

    @classmethod
    def spanning(cls, along: range, across: range, axis: int) -> "Crop":
        """From its pixels along `axis` and across it."""
        rows, cols = (across, along) if axis == -1 else (along, across)
        return cls(rows.start, cols.start, len(rows), len(cols))

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def span(self, axis: int) -> range:
        start = (self.top, self.left)[axis]
        return range(start, start + self.shape[axis])

    def of(self, pictures: Array) -> Array:
        window = pictures[..., self.top :, self.left :][..., : self.height, : self.width]
        return np.ascontiguousarray(window)


def lit_area(picture: Array) -> Crop:
    """By the pattern's contrast, which a dark level does not have."""
    rows = _patterned(np.abs(np.diff(picture, axis=1)).mean(1))
    cols = _patterned(np.abs(np.diff(picture[rows.start : rows.stop], axis=0)).mean(0))
    rows = _patterned(np.abs(np.diff(picture[:, cols.start : cols.stop], axis=1)).mean(1))
    return Crop.spanning(cols, rows, -1)


def background(picture: Array, area: Crop) -> float:
    """The level around the area; 0 if that fills the picture."""
    outside = np.ones(picture.shape, bool)
    rows, cols = (area.span(axis) for axis in (-2, -1))
    top, left = max(rows.start - TAIL, 0), max(cols.start - TAIL, 0)
    outside[top : rows.stop + TAIL, left : cols.stop + TAIL] = False
    return float(np.median(picture[outside])) if outside.any() else 0.0


def _patterned(contrast: Array) -> range:
    """The longest run of lines that show the pattern."""
    pattern, noise = np.median(contrast[contrast >= contrast.max() / 2]), contrast.min()
    if noise >= BORDER_SHARE * pattern or min(contrast[0], contrast[-1]) >= BORDER_SHARE * pattern:
        return range(len(contrast))
    noise = max(noise, np.quantile(contrast[contrast < BORDER_SHARE * pattern], 0.25))
    shows = contrast > noise + EDGE_SHARE * (pattern - noise)
    edges = np.flatnonzero(np.diff(shows, prepend=False, append=False)).reshape(-1, 2)
    start, stop = max(edges.tolist(), key=lambda run: run[1] - run[0])
    return range(start, stop) if stop - start > 1 else range(len(contrast))
