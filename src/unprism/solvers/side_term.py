"""A side picture's term in the data step, ½ w |s - AEz|², folded into the centre and covariance.

With B = AE and the gain G = Bᵀ(BBᵀ + ridge)⁻¹, the picture moves each pixel's centre by
G (s - B centre), and narrows its covariance from I to I - GB. The shots then see only that.
"""

import torch
from torch import Tensor

from unprism.calibration.side_camera import CalibratedSide
from unprism.optics import Operator
from unprism.optics.gram import Term
from unprism.priors.basis import Basis


class SideTerm:
    def __init__(self, side: CalibratedSide, basis: Basis, ridge: float) -> None:
        self.side, self.fitted = side, side.fitted.float()
        synthesis = basis.synthesis
        if synthesis is None:
            synthesis = torch.eye(side.response.shape[1], device=side.response.device)
        self.mixing = side.response @ synthesis  # B
        mixing = self.mixing.cpu().double()
        innovation = mixing @ mixing.T + ridge * torch.eye(len(mixing))
        self.gain = torch.linalg.solve(innovation, mixing).T.to(self.mixing)
        self.covariance = synthesis @ synthesis.T
        self.explained = synthesis @ self.gain @ self.mixing @ synthesis.T

    @property
    def couples_pixels(self) -> bool:
        """A coarse picture narrows only the low frequencies, which no banded matrix can say."""
        return self.side.passbands is not None

    def moved(self, centre: Tensor) -> Tensor:
        return self._pulled(centre, self.side.y - self._mixed(centre))

    def narrowed(self, gradient: Tensor) -> Tensor:
        return self._pulled(gradient, -self._mixed(gradient))

    def gram_terms(self, operator: Operator) -> list[Term]:
        """Those of H E (I - GB) Eᵀ Hᵀ: for the pixels that the picture shows, and the rest."""
        seen = 1.0
        for passband in self.side.passbands or ():
            seen *= float(passband.diagonal().mean())
        shown = operator.with_mask(operator.mask * self.fitted)
        others = operator.with_mask(operator.mask * (1 - self.fitted))
        return [
            (shown.within_lines(), self.covariance - seen * self.explained),
            (others.within_lines(), self.covariance),
        ]

    def _mixed(self, z: Tensor) -> Tensor:
        return (self.mixing @ z.flatten(1)).unflatten(1, z.shape[1:])

    def _pulled(self, z: Tensor, residual: Tensor) -> Tensor:
        residual = self.side.seen(residual * self.fitted) * self.fitted
        # Transposed, so that the rank stays innermost in memory.
        pulled = torch.addmm(z.flatten(1).T, residual.flatten(1).T, self.gain.T)
        return pulled.T.unflatten(1, z.shape[1:])
