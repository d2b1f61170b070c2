"""Moves a (n, row, col) mask by a pose: a vector of seven numbers, indexed by the names below."""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

POSE_SIZE = 7
# The shift, in pixels.
DOWN, RIGHT = 0, 1
# The clockwise rotation and the magnification, as the pixels by which they move a corner.
TURN, GROWTH = 2, 3
# How to interpolate: 0 is a cubic spline, as for a mask that the optics blur; 1 is linear, as for
# sharp cells the size of a pixel.
SOFTNESS = 4
# The variance of an added blur, in square pixels. A negative one sharpens.
BLUR_DOWN, BLUR_ACROSS = 5, 6

ROW_AXIS, COL_AXIS = 1, 2
# A cubic spline's second derivative is the second difference under this filter (Unser, 1999).
SPLINE_TAPS = {k: 3**0.5 * (3**0.5 - 2) ** abs(k) for k in range(-4, 5)}
# Zeros around the image, so that the filter above does not wrap from one edge to the other.
MARGIN = 6


def warp(mask: Tensor, pose: Tensor) -> Tensor:
    """The mask at this pose. What enters from outside is unknown, and is given the mask's mean."""
    mean = mask.mean((ROW_AXIS, COL_AXIS), keepdim=True)
    moved = _move(mask - mean, pose)
    moved = moved + pose[BLUR_DOWN] / 2 * _second_difference(moved, ROW_AXIS)
    moved = moved + pose[BLUR_ACROSS] / 2 * _second_difference(moved, COL_AXIS)
    return moved + mean


def from_outside(mask: Tensor, pose: Tensor) -> Tensor:
    """How much of each pixel of the moved mask came from outside it."""
    return (1 - _move(torch.ones_like(mask[:1]), pose)).abs()


def corner_distance(mask: Tensor) -> float:
    """From the mask's centre, in pixels."""
    return math.hypot(*mask.shape[-2:]) / 2


def _move(images: Tensor, pose: Tensor) -> Tensor:
    """Shift, rotate and scale in two passes, first within each row and then within each column."""
    rows, cols = images.shape[1:]
    centre_row, centre_col = (rows - 1) / 2, (cols - 1) / 2
    row = torch.arange(rows, device=images.device)[:, None] - centre_row
    col = torch.arange(cols, device=images.device) - centre_col
    angle = pose[TURN] / corner_distance(images)
    shrink = 1 - pose[GROWTH] / corner_distance(images)
    # The first pass meets each row where it lies before the second pass has moved it.
    source_col = shrink * col - pose[RIGHT] + angle * (row + pose[DOWN] + angle * col) / shrink
    source_row = shrink * row - pose[DOWN] - angle * col
    images = _interpolate(images, source_col + centre_col, COL_AXIS, pose[SOFTNESS])
    return _interpolate(images, source_row + centre_row, ROW_AXIS, pose[SOFTNESS])


def _interpolate(images: Tensor, places: Tensor, axis: int, softness: Tensor) -> Tensor:
    """The images at fractional places along one axis, and zero outside them.

    A cubic spline is linear interpolation plus a term in its second derivative at both neighbours.
    """
    padded = F.pad(images, (MARGIN, MARGIN) if axis == COL_AXIS else (0, 0, MARGIN, MARGIN))
    difference = _second_difference(padded, axis)
    second_derivative = torch.zeros_like(padded)
    for shift, tap in SPLINE_TAPS.items():
        second_derivative.add_(difference.roll(shift, axis), alpha=tap)

    places = (places + MARGIN).clamp(0, padded.shape[axis] - 2)
    before, fraction = places.long().expand_as(images), places % 1
    result = torch.zeros_like(images)
    for neighbour, weight in ((before, 1 - fraction), (before + 1, fraction)):
        cubic_weight = (1 - softness) / 6 * (weight**3 - weight)
        result.addcmul_(padded.gather(axis, neighbour), weight)
        result.addcmul_(second_derivative.gather(axis, neighbour), cubic_weight)
    return result


def _second_difference(images: Tensor, axis: int) -> Tensor:
    first, last = images.narrow(axis, 0, 1), images.narrow(axis, -1, 1)
    return images.diff(2, axis, prepend=first, append=last)


@lru_cache(maxsize=16)
def shift_matrix(size: int, shift: float, softness: float) -> Tensor:
    """It moves a column of values as `warp` moves a mask."""
    places = torch.arange(size, dtype=torch.float64)[:, None] - shift
    identity = torch.eye(size, dtype=torch.float64)[None]
    return _interpolate(identity, places, ROW_AXIS, torch.tensor(softness))[0]
