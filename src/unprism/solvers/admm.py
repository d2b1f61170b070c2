"""Scaled-form ADMM (Boyd et al., 2011), which both loops use."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unprism.filters import rms


@dataclass(frozen=True, eq=False)
class Admm:
    """What one step hands to the next, for min f(z) + g(u) subject to z = u.

    With penalty r and scaled dual v:

        z ← argmin f(z) + r/2 |z - centre|²     centre = u + v
        u ← argmin g(u) + r/2 |u - point|²      point  = u + relaxation · (z - u) - v
        v ← u - point

    The caller solves the two subproblems. The outer loop calls z, u and v x, T and b.
    """

    u: Tensor
    v: Tensor
    penalty: float
    relaxation: float = 1.0

    def centre(self) -> Tensor:
        return self.u + self.v

    def point(self, z: Tensor) -> Tensor:
        return torch.lerp(self.u, z, self.relaxation).sub_(self.v)

    @staticmethod
    def after(point: Tensor, u: Tensor, penalty: float, relaxation: float = 1.0) -> "Admm":
        """The next iterate, from the second subproblem's solution u at `point`."""
        return Admm(u, u - point, penalty, relaxation)

    def with_penalty(self, penalty: float) -> "Admm":
        """Change r while the unscaled dual r·v stays what it is."""
        if penalty == self.penalty:
            return self
        return replace(self, v=self.v * (self.penalty / penalty), penalty=penalty)

    def residuals(self, z: Tensor, previous_u: Tensor) -> tuple[Tensor, Tensor]:
        """The last step's primal and dual residuals, as rms values that stay on the device."""
        return rms(z - self.u), self.penalty * rms(self.u - previous_u)
