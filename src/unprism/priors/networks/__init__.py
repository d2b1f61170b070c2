"""Untrained networks T_Θ. Each is a frozen dataclass of its parameters, in a file of its name."""

from typing import Protocol, runtime_checkable

import torch
from torch import nn

SIDE_MULTIPLE = 16


@runtime_checkable
class Architecture(Protocol):
    def build(self, channels: int) -> nn.Module:
        """A network from (batch, channels, row, col) to the same, for sides in multiples of 16."""


def initialize(network: nn.Module, random: torch.Generator) -> None:
    """Draw PyTorch's default weights from our generator, which other threads cannot disturb."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            bound = layer.weight[0].numel() ** -0.5
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator=random)
