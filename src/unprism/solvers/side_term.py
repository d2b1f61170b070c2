"""A side picture's term in the data step, ½ w |s - AEz|², folded into the centre and covariance.

With B = AE and the gain G = Bᵀ(BBᵀ + ridge)⁻¹, the picture moves each pixel's centre by
G (s - B centre), and narrows its covariance from I to I - GB. The shots then see only that.
A pixel has only the rows of B whose channels are not clipped there.
"""

import torch
from torch import Tensor

from unprism.calibration.side_camera import CalibratedSide
from unprism.optics import Operator
from unprism.optics.gram import Term
from unprism.priors.basis import Basis


class SideTerm:
    def __init__(self, side: CalibratedSide, basis: Basis, ridge: float) -> None:
        self.side, self.synthesis = side, basis.synthesis
        if self.synthesis is None:
            self.synthesis = torch.eye(side.response.shape[1], device=side.response.device)
        self.mixing = side.response @ self.synthesis  # B
        mixing = self.mixing.cpu().double()
        innovation = mixing @ mixing.T + ridge * torch.eye(len(mixing))
        # A pixel's kind has a bit set for each channel that it has.
        self.kinds = sum(
            (fitted * 2**bit for bit, fitted in enumerate(side.fitted)), torch.tensor(0)
        )
        roots = [_inverse_root(innovation, kind) for kind in range(2 ** len(mixing))]
        self.roots = torch.stack(roots).to(self.mixing)
        self.pixel_roots = self.roots[self.kinds].permute(2, 3, 0, 1).contiguous()

    @property
    def couples_pixels(self) -> bool:
        """A coarse picture narrows only the low frequencies, which no banded matrix can say."""
        return self.side.passbands is not None

    def moved(self, centre: Tensor) -> Tensor:
        return self._pulled(centre, self.side.y - self._mixed(centre))

    def narrowed(self, gradient: Tensor) -> Tensor:
        return self._pulled(gradient, -self._mixed(gradient))

    def gram_terms(self, operator: Operator) -> list[Term]:
        """Those of H E (I - GB) Eᵀ Hᵀ, one for each kind of pixel."""
        assert self.synthesis is not None
        terms: list[Term] = []
        for kind in self.kinds.unique().tolist():
            explained = self.roots[kind] @ self.mixing @ self.synthesis.T
            covariance = self.synthesis @ self.synthesis.T
            covariance = covariance - self.side.seen_share * explained.T @ explained
            part = operator.with_mask(operator.mask * (self.kinds == kind))
            terms.append((part.within_lines(), covariance))
        return terms

    def _mixed(self, z: Tensor) -> Tensor:
        return (self.mixing @ z.flatten(1)).unflatten(1, z.shape[1:])

    def _whitened(self, channels: Tensor) -> Tensor:
        return (self.pixel_roots * channels).sum(1)

    def _pulled(self, z: Tensor, residual: Tensor) -> Tensor:
        residual = self._whitened(self.side.seen(self._whitened(residual)))
        # Transposed, so that the rank stays innermost in memory.
        pulled = torch.addmm(z.flatten(1).T, residual.flatten(1).T, self.mixing)
        return pulled.T.unflatten(1, z.shape[1:])


def _inverse_root(innovation: Tensor, kind: int) -> Tensor:
    """The symmetric root of the inverse for these channels, and zero for the others."""
    has = torch.tensor([kind >> bit & 1 for bit in range(len(innovation))]).double()
    both = has[:, None] * has
    values, vectors = torch.linalg.eigh(innovation * both + torch.diag(1 - has))
    return (vectors * values.rsqrt() @ vectors.T) * both
