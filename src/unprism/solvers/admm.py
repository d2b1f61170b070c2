"""Scaled-form ADMM (Boyd et al., 2011), which both loops use."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

Prox = Callable[[Tensor], Tensor]


@dataclass(eq=False)
class Admm:
    """min f(x) + g(v) subject to x = v, with penalty r and scaled dual u.

    `step` takes the two proximal maps, such as p ↦ argmin f(x) + r/2 |x - p|². It replaces
    tensors and never writes into them, so a reference to an earlier iterate stays valid.
    """

    x: Tensor
    v: Tensor
    u: Tensor
    penalty: float
    relaxation: float = 1.0

    def __post_init__(self) -> None:
        self.previous = self.v

    def step(self, prox_f: Prox, prox_g: Prox) -> None:
        self.x = prox_f(self.v - self.u)
        point = torch.lerp(self.v, self.x, self.relaxation).add_(self.u)
        self.previous, self.v = self.v, prox_g(point)
        self.u = point - self.v

    def set_penalty(self, penalty: float) -> None:
        """Change r while the unscaled dual r·u stays what it is."""
        if penalty != self.penalty:
            self.u, self.penalty = self.u * (self.penalty / penalty), penalty

    def residuals(self) -> tuple[Tensor, Tensor]:
        """The last step's primal and dual residuals, as rms values that stay on the device."""
        return rms(self.x - self.v), self.penalty * rms(self.v - self.previous)


def rms(values: Tensor) -> Tensor:
    return torch.linalg.vector_norm(values) / values.numel() ** 0.5
