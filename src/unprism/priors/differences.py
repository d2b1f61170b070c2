"""Differences to neighbouring pixels, and their adjoint."""

import torch
from torch import Tensor

# Right, down, and the two diagonals.
NEIGHBOURS = [(0, 1), (1, 0), (1, 1), (1, -1)]


def _pairs(images: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
    """For each direction, views of the neighbours and of the pixels that have one."""
    rows, cols = images.shape[-2:]
    return [
        (
            images[..., down:, max(right, 0) : cols + min(right, 0)],
            images[..., : rows - down, max(-right, 0) : cols - max(right, 0)],
        )
        for down, right in NEIGHBOURS[:count]
    ]


def differences(z: Tensor, count: int = 2) -> Tensor:
    """(direction, channel, row, col); zero where a pixel has no such neighbour."""
    result = z.new_zeros(count, *z.shape)
    for k, (there, here) in enumerate(_pairs(z, count)):
        torch.sub(there, here, out=_pairs(result[k], count)[k][1])
    return result


def differences_adjoint(flows: Tensor) -> Tensor:
    z = torch.zeros_like(flows[0])
    for k, (there, here) in enumerate(_pairs(z, len(flows))):
        flow = _pairs(flows[k], len(flows))[k][1]
        there += flow
        here -= flow
    return z
