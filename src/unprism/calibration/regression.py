"""Explains what an estimate leaves of the snapshot by changes of the camera."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from unprism.calibration.least_squares import ridge_solve
from unprism.calibration.pattern import POWER_BLUR, POWER_FLOOR
from unprism.filters import blur
from unprism.optics import Operator

# This blur, in pixels, takes the mask's imprint out of an estimate.
IMPRINT_BLUR = 1.5


class Regression:
    """Of y - Hx for a smoothed x, in the metric `whiten` in which the data step sees it."""

    def __init__(
        self,
        operator: Operator,
        y: Tensor,
        x: Tensor,
        used: Tensor,
        whiten: Callable[[Tensor], Tensor],
        smoothing: float = IMPRINT_BLUR,
    ) -> None:
        self.operator, self.used, self.whiten = operator, used, whiten
        self.smooth = blur(x, smoothing)
        residual = whiten((y - operator.forward(self.smooth)) * used)
        power = blur(residual.square(), POWER_BLUR)
        self.weights = used / (power + POWER_FLOOR * power.median() + 1e-20).sqrt()
        self.target = (residual * self.weights).flatten()

    def regressors(self, changes_of_y: Iterable[Tensor]) -> Tensor:
        rows = [
            (self.whiten(change * self.used) * self.weights).flatten() for change in changes_of_y
        ]
        return torch.stack(rows) if rows else self.target.new_zeros(0, len(self.target))

    def through(self, mask_change: Tensor) -> Tensor:
        """The change of y."""
        return self.operator.with_mask(mask_change).forward(self.smooth)


def unexplained(regressors: Tensor, targets: Tensor) -> Tensor:
    """The least-squares residual of one target, or of each row."""
    return targets - targets @ regressors.T @ ridge_solve(regressors @ regressors.T, regressors)
