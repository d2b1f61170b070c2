"""Muon (Jordan et al., 2024) for a network's matrices, in float32, which every CPU is quick at."""

import torch
from torch import Tensor

MOMENTUM, WEIGHT_DECAY = 0.92, 0.02
# Five steps of this odd polynomial bring all singular values near one.
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5


@torch.no_grad()
def muon_step(weight: Tensor, gradient: Tensor, momentum: Tensor, rate: float) -> None:
    momentum.lerp_(gradient, 1 - MOMENTUM)
    direction = _orthogonalised(gradient.lerp(momentum, MOMENTUM).flatten(1))
    weight.mul_(1 - WEIGHT_DECAY * rate).sub_(direction.reshape(weight.shape), alpha=rate)


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        square = matrix @ matrix.T
        polynomial = torch.addmm(square, square, square, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
