"""Exact solves with H C Hᵀ + diag(d), for a spectral covariance C.

Light stays in its detector line and meets only pixels within the dispersion's reach, so each
line is one banded system. With a step of 2, even and odd pixels are separate systems again.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.optics.operator import Operator

# Narrower bands than this are padded, so that a line is not solved a pixel at a time.
SMALLEST_BLOCK = 8
# H and C, where None means C = I.
Term = tuple[Operator, Tensor | None]


class Gram:
    """A block Cholesky factorization of Σ H C Hᵀ + diag(d). The terms differ in mask and C.

    Autograd sees the matrix as a constant.
    """

    @torch.no_grad()
    def __init__(self, terms: Sequence[Term], diagonal: Tensor) -> None:
        self.axis = terms[0][0].axis
        bands, self.stride = _bands(terms)
        bands[0] += diagonal.movedim(self.axis, -1)
        self.length, self.diagonal = bands.shape[-1], None
        if len(bands) == 1:
            self.diagonal = bands[0].movedim(-1, self.axis).clamp(min=1e-12)
            return
        self.block = max(len(bands) - 1, SMALLEST_BLOCK)
        bands[0] -= 1  # so that the padding's diagonal becomes 1
        rows = self._to_blocks(bands).permute(1, 2, 3, 0)
        self.inverses, self.couplings = _factorize(rows)

    def solve(self, residual: Tensor) -> Tensor:
        return _SymmetricSolve.apply(residual, self)

    def substitute(self, residual: Tensor) -> Tensor:
        """Forward and back substitution with the factors."""
        if self.diagonal is not None:
            return residual / self.diagonal
        blocks = self._to_blocks(residual.movedim(self.axis, -1)).unsqueeze(-2).contiguous()
        for k, coupling in enumerate(self.couplings):
            blocks[k + 1] -= blocks[k] @ coupling
        blocks = blocks @ self.inverses
        for k in reversed(range(len(self.couplings))):
            blocks[k] -= blocks[k + 1] @ self.couplings[k].mT
        lines = blocks.view(len(blocks), -1, self.stride, self.block).permute(1, 0, 3, 2).flatten(1)
        return lines[:, : self.length].movedim(-1, self.axis).contiguous()

    def _to_blocks(self, lines: Tensor) -> Tensor:
        """(..., line, pixel) to (..., block, system, pixel in the block)."""
        padded = F.pad(lines, (0, -self.length % (self.stride * self.block)))
        split = padded.unflatten(-1, (-1, self.block, self.stride))
        return split.transpose(-1, -2).transpose(-3, -4).flatten(-3, -2)


class _SymmetricSolve(torch.autograd.Function):
    """The Jacobian is the inverse matrix, which is symmetric: backward is one more solve."""

    @staticmethod
    def forward(ctx: Any, residual: Tensor, gram: Gram) -> Tensor:
        ctx.gram = gram
        return gram.substitute(residual)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.gram.solve(gradient), None


def _bands(terms: Sequence[Term]) -> tuple[Tensor, int]:
    """The upper diagonals: entry (k, line, a) couples detector pixels a and a + k · stride."""
    products = [product for term in terms for product in _products(*term)]
    gaps = [gap for gap, *_ in products]
    operator, stride = terms[0][0], math.gcd(*gaps) or 1
    lines, width = operator.mask.movedim(operator.axis, -1).shape[1:]
    length = operator.detector_shape[operator.axis]
    bands = operator.mask.new_zeros(max(gaps) // stride + 1, lines, length)
    for gap, offset, first, second, value in products:
        bands[gap // stride].narrow(-1, offset, width).addcmul_(first, second, value=value)
    return bands, stride


def _products(
    operator: Operator, covariance: Tensor | None
) -> Iterator[tuple[int, int, Tensor, Tensor, float]]:
    """For each pair of taps that C couples: their gap, the first's offset, both masks, a weight."""
    masks = operator.band_masks.movedim(operator.axis, -1).unbind()
    entries = torch.eye(len(masks)).tolist() if covariance is None else covariance.tolist()
    for first, second in itertools.product(operator.taps, repeat=2):
        gap, entry = second.offset - first.offset, entries[first.band][second.band]
        if gap >= 0 and entry:
            value = entry * first.share * second.share
            yield gap, first.offset, masks[first.band], masks[second.band], value


def _factorize(rows: Tensor) -> tuple[Tensor, Tensor]:
    """D⁻¹ and D⁻¹U of the block LDLᵀ of I + rows, which is (block, system, row, diagonal)."""
    count, systems, size, filled = rows.shape
    inverses = rows.new_empty(count, systems, size, size)
    couplings = rows.new_empty(count - 1, systems, size, size)
    identity = torch.eye(size, dtype=rows.dtype, device=rows.device)
    # What the blocks before take from this one to leave its Schur complement, less the I.
    schur_update = -identity
    for k in range(count):
        # Reading rows one entry shorter than they were stored moves row i by i to the right.
        skewed = F.pad(rows[k], (0, 2 * size + 1 - filled)).flatten(1)[:, : 2 * size * size]
        upper, right = skewed.view(systems, size, 2 * size).split(size, dim=-1)
        factor = torch.linalg.cholesky_ex(upper + upper.triu(1).mT - schur_update).L
        whiten = torch.linalg.solve_triangular(factor, identity, upper=False)
        torch.bmm(whiten.mT, whiten, out=inverses[k])
        if k + 1 < count:
            whitened = whiten @ right
            torch.bmm(whiten.mT, whitened, out=couplings[k])
            schur_update = whitened.mT @ whitened - identity
    return inverses, couplings
