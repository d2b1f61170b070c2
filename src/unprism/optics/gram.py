"""Exact solves with H C Hᵀ + diag(d), for a spectral covariance C.

Light stays in its detector line and meets only pixels within the dispersion's reach, so each
line is one banded system. With a step of 2, even and odd pixels are separate systems again.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.devices import part_count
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
        operator = terms[0][0]
        self.axis, across = operator.axis, -3 - operator.axis
        count = min(
            part_count(math.prod(operator.cube_shape), diagonal.device), diagonal.shape[across]
        )
        masks = zip(*(h.mask.tensor_split(count, across) for h, _ in terms), strict=True)
        self.parts = []
        for of_terms, ridge in zip(masks, diagonal.tensor_split(count, across), strict=True):
            pairs = zip(terms, of_terms, strict=True)
            bands, stride = _bands([(h.with_mask(mask), c) for (h, c), mask in pairs])
            bands[0] += ridge.movedim(self.axis, -1)
            self.parts.append(_Factors(bands, stride))

    def solve(self, residual: Tensor) -> Tensor:
        return _SymmetricSolve.apply(residual, self)

    def substitute(self, residual: Tensor) -> Tensor:
        lines = residual.movedim(self.axis, -1).tensor_split(len(self.parts))
        solved = torch.cat(list(map(_Factors.substitute, self.parts, lines)))
        return solved.movedim(-1, self.axis).contiguous()


class _Factors:
    """Of some lines' systems, given as (diagonal, line, pixel) bands."""

    def __init__(self, bands: Tensor, stride: int) -> None:
        self.stride, self.length, self.diagonal = stride, bands.shape[-1], None
        if len(bands) == 1:
            self.diagonal = bands[0].clamp(min=1e-12)
            return
        self.block = max(len(bands) - 1, SMALLEST_BLOCK)
        bands[0] -= 1  # so that the padding's diagonal becomes 1
        rows = self._to_blocks(bands).permute(1, 2, 3, 0)
        self.inverses, self.couplings = _factorize(rows)

    def substitute(self, lines: Tensor) -> Tensor:
        """Forward and back substitution."""
        if self.diagonal is not None:
            return lines / self.diagonal
        blocks = self._to_blocks(lines).unsqueeze(-2).contiguous()
        for k, coupling in enumerate(self.couplings):
            blocks[k + 1] -= blocks[k] @ coupling
        blocks = blocks @ self.inverses.mT  # they are symmetric, and this way round is quicker
        for k in reversed(range(len(self.couplings))):
            blocks[k] -= blocks[k + 1] @ self.couplings[k].mT
        lines = blocks.view(len(blocks), -1, self.stride, self.block).permute(1, 0, 3, 2).flatten(1)
        return lines[:, : self.length]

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
    pairs_of_terms = [_tap_pairs(*term) for term in terms]
    gaps = {gap for pairs in pairs_of_terms for gap in pairs.gaps.unique().tolist()}
    stride = math.gcd(*gaps) or 1
    count, total = max(gaps) // stride + 1, None
    for (operator, _), pairs in zip(terms, pairs_of_terms, strict=True):
        on_canvas = _shared_mask_bands if len(operator.mask) == 1 else _band_mask_bands
        before, after = operator.canvas_margins
        bands = on_canvas(operator, pairs, count, stride)
        if before or after:
            bands = F.pad(bands, (-before, -after))
            for k in range(1, count):  # their partners are off the detector
                bands[k, :, -k * stride :] = 0
        total = bands if total is None else total + bands
    assert total is not None
    return total, stride


class _TapPairs(NamedTuple):
    """The pairs of taps that C couples, with the second no earlier on the canvas than the first."""

    first_bands: Tensor
    second_bands: Tensor
    offsets: Tensor  # of the first
    gaps: Tensor
    values: Tensor


def _tap_pairs(operator: Operator, covariance: Tensor | None) -> _TapPairs:
    taps = [(band, *tap) for band, taps in enumerate(operator.taps) for tap in taps]
    bands, offsets, shares = torch.tensor(taps, dtype=torch.float64).T
    bands, offsets = bands.long(), offsets.long()
    covariance = torch.eye(len(operator.offsets)) if covariance is None else covariance.cpu()
    values, gaps = (
        covariance[bands][:, bands] * shares[:, None] * shares,
        offsets - offsets[:, None],
    )
    first, second = ((gaps >= 0) & (values != 0)).nonzero().T
    return _TapPairs(
        bands[first], bands[second], offsets[first], gaps[first, second], values[first, second]
    )


def _shared_mask_bands(operator: Operator, pairs: _TapPairs, count: int, stride: int) -> Tensor:
    """Each diagonal is the squared mask under a filter, so one matrix product gives them all."""
    last = max(tap.offset for taps in operator.taps for tap in taps)
    spacing = math.gcd(last, *pairs.offsets.unique().tolist()) or 1
    filters = pairs.values.new_zeros(last // spacing + 1, count)
    filters.index_put_(
        ((last - pairs.offsets) // spacing, pairs.gaps // stride), pairs.values, True
    )
    squares = F.pad(operator.mask[0].movedim(operator.axis, -1).square(), (last, last))
    windows = squares.unfold(-1, last + 1, 1)[..., ::spacing].contiguous()
    return (windows @ filters.to(windows)).movedim(-1, 0)


def _band_mask_bands(operator: Operator, pairs: _TapPairs, count: int, stride: int) -> Tensor:
    masks = operator.mask.movedim(operator.axis, -1).unbind()
    lines, width = masks[0].shape
    last = max(tap.offset for taps in operator.taps for tap in taps)
    bands = operator.mask.new_zeros(count, lines, width + last)
    for first, second, offset, gap, value in zip(*(part.tolist() for part in pairs), strict=True):
        diagonal = bands[gap // stride].narrow(-1, offset, width)
        diagonal.addcmul_(masks[first], masks[second], value=value)
    return bands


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
