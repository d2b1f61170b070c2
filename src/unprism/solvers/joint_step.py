"""The data step for several shots through one prism.

All masks pass about half of the light, so the shots see nearly the same, and solving for one at a
time crawls. But a sum or difference of shots is itself a shot, through that sum or difference of
masks. Mixed so that their masks are orthogonal, they interact far less, and one sweep over them
costs no more than a step for each shot alone.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from unprism.solvers.data_step import DataSolution, IterativeDataStep, Shot

# Only pixels that all shots have can be mixed. A shot with over this share of others, as beside a
# longer exposure that is saturated, is also solved for on those alone. A few are not worth it.
LARGEST_LOSS = 0.02


class JointDataStep:
    """Its parts are the mixed shots, and then what is left of those in `with_more`."""

    is_iterative = True

    def __init__(self, shots: Sequence[Shot], sweeps: int, multiplier: Tensor | None) -> None:
        self.shots, used = shots, torch.stack([shot.used for shot in shots])
        self.common = used.all(0)
        self.mixing = _decorrelation(shots, self.common)
        self.unmixing = torch.linalg.inv(self.mixing.cpu()).to(self.mixing)
        lost = (used & ~self.common).sum((1, 2)) > LARGEST_LOSS * used.sum((1, 2))
        self.with_more = [index for index, loses in enumerate(lost.tolist()) if loses]
        parts = [_mixed_shot(shots, shares, self.common) for shares in self.mixing]
        parts += [_rest_of(shots[index], ~self.common) for index in self.with_more]
        known = None if multiplier is None else self._of_parts(multiplier, self.unmixing.T)
        self.of_parts = IterativeDataStep(parts, sweeps, known)

    def __call__(
        self, centre: Tensor, previous: DataSolution | None = None, added: Tensor | None = None
    ) -> DataSolution:
        if previous:
            multiplier = self._of_parts(previous.multiplier, self.unmixing.T)
            previous = replace(previous, multiplier=multiplier)
        added = None if added is None else self._of_parts(added, self.mixing)
        found, count = self.of_parts(centre, previous, added), len(self.shots)
        multiplier = torch.tensordot(self.mixing.T, found.multiplier[:count], 1)
        for index, more in zip(self.with_more, found.multiplier[count:], strict=True):
            multiplier[index] += more
        return replace(found, dark=self.unmixing @ found.dark[:count], multiplier=multiplier)

    def _of_parts(self, pictures: Tensor, mixing: Tensor) -> Tensor:
        mixed = torch.tensordot(mixing, pictures * self.common, 1)
        return torch.stack([*mixed, *(pictures[index] * ~self.common for index in self.with_more)])


def _decorrelation(shots: Sequence[Shot], common: Tensor) -> Tensor:
    """Each row mixes the shots, so that neither the mixed masks nor their noise are correlated."""
    masks = torch.stack(torch.broadcast_tensors(*(shot.operator.mask for shot in shots))).flatten(1)
    ridges = torch.stack([(shot.ridge * common).sum() for shot in shots]).cpu().double() + 1e-30
    to_equal_noise = (ridges.min() / ridges).sqrt()
    products = (masks @ masks.T).cpu().double() * to_equal_noise * to_equal_noise[:, None]
    return (torch.linalg.eigh(products).eigenvectors.T * to_equal_noise).to(masks)


def _mixed_shot(shots: Sequence[Shot], shares: Tensor, common: Tensor) -> Shot:
    first, parts = shots[0], list(zip(shares, shots, strict=True))
    y = torch.stack([share * shot.y for share, shot in parts]).sum(0)
    mask = torch.stack([share * shot.operator.mask for share, shot in parts]).sum(0)
    ridge = torch.stack([share**2 * shot.ridge for share, shot in parts]).sum(0)
    errors = [(share, shot.error_operator) for share, shot in parts if shot.error_operator]
    error_operator = None
    if errors:
        variance = torch.stack([(share * error.mask).square() for share, error in errors]).sum(0)
        error_operator = errors[0][1].with_mask(variance.sqrt())
    free_dark = all(shot.free_dark for shot in shots) and bool(common.any())
    operator, weights = first.operator.with_mask(mask), common / ridge
    return Shot(y, operator, first.basis, weights, 1.0, error_operator, free_dark, first.side)


def _rest_of(shot: Shot, pixels: Tensor) -> Shot:
    """The mixed shots find its dark level."""
    weights = (shot.used & pixels) / shot.ridge
    return Shot(
        shot.y, shot.operator, shot.basis, weights, 1.0, shot.error_operator, side=shot.side
    )
