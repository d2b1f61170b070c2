"""Moves a (n, row, col) mask by a pose, which is a vector of seven numbers.

0, 1   the shift down and right, in pixels
2, 3   the clockwise turn and the growth, as the pixels that they move a corner
4      softness between pixels: 0 is a cubic spline, as for a mask that the optics blur;
       1 is linear, as for sharp cells the size of a pixel
5, 6   the added blur variance, down and across
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

POSE_SIZE, SOFTNESS, BLUR = 7, 4, 5
# A cubic spline's second derivative is the second difference under this filter (Unser, 1999).
SPLINE_TAPS = {k: 3**0.5 * (3**0.5 - 2) ** abs(k) for k in range(-4, 5)}
MARGIN = 6


def warp(mask: Tensor, pose: Tensor) -> Tensor:
    """What enters from outside is unknown, and is given the mask's mean."""
    mean = mask.mean((1, 2), keepdim=True)
    moved = _move(mask - mean, pose)
    for axis, variance in zip((1, 2), pose[BLUR:], strict=True):
        moved = moved + variance / 2 * _curvature(moved, axis)
    return moved + mean


def from_outside(mask: Tensor, pose: Tensor) -> Tensor:
    """How much of each pixel of the moved mask came from outside it."""
    return (1 - _move(torch.ones_like(mask[:1]), pose)).abs()


def corner_distance(mask: Tensor) -> float:
    return math.hypot(*mask.shape[-2:]) / 2


def _move(images: Tensor, pose: Tensor) -> Tensor:
    rows, cols = images.shape[1:]
    row = torch.arange(rows, device=images.device)[:, None] - (rows - 1) / 2
    col = torch.arange(cols, device=images.device) - (cols - 1) / 2
    turn, growth = pose[2:4] / corner_distance(images)
    shrink = 1 - growth
    # The first pass meets each row where it lies before the second pass has moved it.
    across = shrink * col - pose[1] + turn * (row + pose[0] + turn * col) / shrink
    down = shrink * row - pose[0] - turn * col
    images = _sample(images, across + (cols - 1) / 2, 2, pose[SOFTNESS])
    return _sample(images, down + (rows - 1) / 2, 1, pose[SOFTNESS])


def _sample(images: Tensor, places: Tensor, axis: int, softness: Tensor) -> Tensor:
    """The images at fractional places along one axis, and zero outside them."""
    padded = F.pad(images, (MARGIN, MARGIN) if axis == 2 else (0, 0, MARGIN, MARGIN))
    difference, bend = _curvature(padded, axis), torch.zeros_like(padded)
    for shift, tap in SPLINE_TAPS.items():
        bend.add_(difference.roll(shift, axis), alpha=tap)
    places = (places + MARGIN).clamp(0, padded.shape[axis] - 2)
    before, part = places.long().expand_as(images), places % 1
    result = torch.zeros_like(images)
    for index, share in ((before, 1 - part), (before + 1, part)):
        result.addcmul_(padded.gather(axis, index), share)
        result.addcmul_(bend.gather(axis, index), (1 - softness) / 6 * (share**3 - share))
    return result


def _curvature(images: Tensor, axis: int) -> Tensor:
    return images.diff(2, axis, images.narrow(axis, 0, 1), images.narrow(axis, -1, 1))
