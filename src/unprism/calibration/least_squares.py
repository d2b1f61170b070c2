"""Solvers for the small normal equations of self-calibration."""

import numpy as np
import torch
from torch import Tensor

# As a share of the diagonal. It keeps the equations solvable when two regressors are the same.
RIDGE = 1e-4
GRADIENT_STEPS = 80
COORDINATE_SWEEPS = 100


def ridge_solve(normal: Tensor, right_side: Tensor) -> Tensor:
    ridge = torch.diag(RIDGE * normal.diagonal() + 1e-12)
    solution: Tensor = torch.linalg.solve_ex(normal + ridge, right_side).result
    return solution


def solve_nonnegative(normal: Tensor, right_sides: Tensor) -> tuple[Tensor, Tensor]:
    """A solution without negative entries for each column, and the sum of squares it explains.

    By accelerated projected gradients (FISTA), on equations scaled to a unit diagonal.
    """
    a, b = (part.cpu().double().numpy() for part in (normal, right_sides))
    scale = 1 / np.sqrt(a.diagonal() + RIDGE * a.diagonal().max() + 1e-30)[:, None]
    a, b = scale * a * scale.T, scale * b
    step = 1 / (np.abs(a).sum(1).max() + RIDGE)
    x = ahead = np.zeros_like(b)
    for index in range(GRADIENT_STEPS):
        previous, x = x, np.maximum(ahead + step * (b - a @ ahead), 0)
        ahead = x + index / (index + 3) * (x - previous)
    explained = (x * (2 * b - a @ x)).sum(0)
    return normal.new_tensor(scale * x), normal.new_tensor(explained)


def solve_within(normal: Tensor, right_side: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    """A solution between bounds, by coordinate descent."""
    parts = normal, right_side, lowest, highest
    a, b, low, high = (part.cpu().double().numpy() for part in parts)
    x = np.zeros_like(b)
    for _ in range(COORDINATE_SWEEPS):
        for i in range(len(x)):
            best = x[i] + (b[i] - a[i] @ x) / (a[i, i] + 1e-30)
            x[i] = min(max(best, low[i]), high[i])
    return right_side.new_tensor(x)
