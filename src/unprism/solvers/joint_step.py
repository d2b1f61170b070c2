"""The data step for several shots: conjugate gradients on all their multipliers at once.

All masks pass about half of the light, so the shots see nearly the same, and solving for one at a
time crawls. But a sum or difference of shots is itself a shot, through that sum or difference of
masks. Mixed so that their masks are orthogonal, the shots hardly interact, and their banded solves
are an almost exact preconditioner.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from unprism.solvers.data_step import COLD_START, DataSolution, Shot, beside_cube

ITERATIONS_A_SWEEP = 2


class JointDataStep:
    def __init__(self, shots: Sequence[Shot], sweeps: int, multiplier: Tensor | None) -> None:
        self.shots, self.first_multiplier = shots, multiplier
        self.iterations = ITERATIONS_A_SWEEP * sweeps
        self.used = torch.stack([shot.used for shot in shots])
        self.common = self.used.all(0)
        self.mixing = _decorrelation(shots, self.common)
        self.mixed = [_mixed_shot(shots, shares, self.common) for shares in self.mixing]
        # Such as pixels that only a longer exposure has saturated.
        self.have_more = (self.used & ~self.common).flatten(1).any(1).tolist()

        # A free dark level needs a multiplier that sums to zero.
        self.finds_dark = [k for k, shot in enumerate(shots) if shot.whitened_ones is not None]
        if self.finds_dark:
            alone = torch.eye(len(shots), device=self.used.device)[self.finds_dark]
            ones = alone[:, :, None, None] * self.used
            self.whitened_ones = torch.stack([self._whitened(picture) for picture in ones])
            totals = self.whitened_ones.double().sum((2, 3))[:, self.finds_dark]
            self.dark_covariance = torch.linalg.inv(totals.cpu()).to(self.whitened_ones)
            self.dark_of_shots = alone.T

    def __call__(
        self, centre: Tensor, previous: DataSolution | None = None, added: Tensor | None = None
    ) -> DataSolution:
        iterations = self.iterations
        if previous and previous.change is not None:
            multiplier, z = previous.multiplier, centre + previous.change
        else:
            multiplier, iterations = (
                torch.zeros_like(self.used, dtype=centre.dtype),
                COLD_START * iterations,
            )
            if self.first_multiplier is not None:
                multiplier = self._summing_to_zero(self.first_multiplier * self.used)[0]
            z = centre + self._change(multiplier)
        y = torch.stack([shot.y for shot in self.shots])
        residual = ((y if added is None else y + added) - self._light(z, multiplier)) * self.used

        dark, direction, before = centre.new_zeros(len(self.shots)), None, None
        for _ in range(iterations):
            whitened, more_dark = self._summing_to_zero(self._whitened(residual))
            dark, residual = dark + more_dark, residual - more_dark[:, None, None] * self.used
            size = (whitened * residual).sum()
            if direction is None or before is None:
                direction = whitened
            else:
                direction = whitened + size / (before + 1e-30) * direction
            change = self._change(direction)
            light = self._light(change, direction) * self.used
            length, before = size / ((direction * light).sum() + 1e-30), size
            multiplier, z = multiplier + length * direction, z.addcmul(length, change)
            residual = residual - length * light
        return DataSolution(z, dark, multiplier, z - centre)

    def _change(self, multiplier: Tensor) -> Tensor:
        first, *others = self.shots
        cube = first.operator.adjoint(multiplier[0])
        for shot, picture in zip(others, multiplier[1:], strict=True):
            cube += shot.operator.adjoint(picture)
        return first.narrowed(first.basis.gradient_to_coefficients(cube))

    def _light(self, z: Tensor, multiplier: Tensor) -> Tensor:
        """What the cube, the noise and the masks' errors put on each detector."""
        cube, pairs = self.shots[0].basis.to_cube(z), zip(self.shots, multiplier, strict=True)
        return torch.stack(
            [shot.operator.forward(cube) + beside_cube(shot, m) for shot, m in pairs]
        )

    def _whitened(self, residual: Tensor) -> Tensor:
        mixed = torch.tensordot(self.mixing, residual * self.common, 1)
        solved = torch.stack(list(map(Shot.whiten, self.mixed, mixed)))
        whitened = torch.tensordot(self.mixing.T, solved, 1) * self.common
        for index, shot in enumerate(self.shots):
            if self.have_more[index]:
                own = shot.used & ~self.common
                whitened[index] += shot.whiten(residual[index] * own) * own
        return whitened

    def _summing_to_zero(self, multiplier: Tensor) -> tuple[Tensor, Tensor]:
        """And the dark levels that this takes out of the residual."""
        if not self.finds_dark:
            return multiplier, multiplier.new_zeros(len(self.shots))
        dark = self.dark_covariance @ (multiplier.sum((1, 2)) @ self.dark_of_shots)
        return multiplier - torch.tensordot(dark, self.whitened_ones, 1), self.dark_of_shots @ dark


def _decorrelation(shots: Sequence[Shot], common: Tensor) -> Tensor:
    """Each row mixes the shots, so that neither the mixed masks nor their noise are correlated."""
    masks = torch.stack(torch.broadcast_tensors(*(shot.operator.mask for shot in shots))).flatten(1)
    ridges = torch.stack([(shot.ridge * common).sum() for shot in shots]).cpu().double() + 1e-30
    to_equal_noise = (ridges.min() / ridges).sqrt()
    products = (masks @ masks.T).cpu().double() * to_equal_noise * to_equal_noise[:, None]
    return (torch.linalg.eigh(products).eigenvectors.T * to_equal_noise).to(masks)


def _mixed_shot(shots: Sequence[Shot], shares: Tensor, common: Tensor) -> Shot:
    first, parts = shots[0], list(zip(shares, shots, strict=True))
    mask = sum((share * shot.operator.mask for share, shot in parts), first.y.new_zeros(()))
    ridge = torch.stack([share**2 * shot.ridge for share, shot in parts]).sum(0)
    errors = [(share, error) for share, shot in parts for error, _ in shot.terms[1:]]
    error_operator = None
    if errors:
        variance = torch.stack([(share * error.mask).square() for share, error in errors]).sum(0)
        error_operator = errors[0][1].with_mask(variance.sqrt())
    operator = first.operator.with_mask(mask)
    return Shot(
        first.y, operator, first.basis, common / ridge, 1.0, error_operator, side=first.side
    )
