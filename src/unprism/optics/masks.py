"""Seeded masks, and masks moved by a fraction of a pixel."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def random_mask(shape: tuple[int, ...], seed: int = 0, open_fraction: float = 0.5) -> Tensor:
    """A binary mask. NumPy's legacy generator is used because its stream never changes."""
    draws = np.random.RandomState(seed).random_sample(shape)
    return torch.from_numpy(draws < open_fraction).float()


def warp(mask: Tensor, pose: Tensor) -> tuple[Tensor, Tensor]:
    """Move a (n, row, col) mask; also return how much of each pixel came from outside it.

    `pose` is the shift down and right in pixels, the clockwise turn and the growth, both as
    the pixels that they move a corner, and the added blur variance down and across.
    What enters from outside is unknown, and is given the mask's mean.
    """
    rows, cols = mask.shape[1:]
    row = torch.arange(rows, device=mask.device)[:, None] - (rows - 1) / 2
    col = torch.arange(cols, device=mask.device) - (cols - 1) / 2
    turn, growth = pose[2:4] / corner_distance(mask)
    from_row = row - pose[0] - turn * col - growth * row
    from_col = col - pose[1] + turn * row - growth * col
    grid = torch.stack([from_col * 2 / cols, from_row * 2 / rows], dim=-1)[None]
    mean = mask.mean((1, 2), keepdim=True)
    moved = F.grid_sample((mask - mean)[None], grid, mode="bicubic", align_corners=False)[0]
    for axis, variance in zip((1, 2), pose[4:], strict=True):
        moved = moved + variance / 2 * curvature(moved, axis)
    inside_rows = ((rows + 1) / 2 - from_row.abs()).clamp(0, 1)
    inside_cols = ((cols + 1) / 2 - from_col.abs()).clamp(0, 1)
    return moved + mean, 1 - inside_rows * inside_cols


def curvature(mask: Tensor, axis: int) -> Tensor:
    return mask.diff(2, axis, mask.narrow(axis, 0, 1), mask.narrow(axis, -1, 1))


def corner_distance(mask: Tensor) -> float:
    return float(np.hypot(*mask.shape[-2:])) / 2
