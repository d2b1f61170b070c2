"""A network: two convolutions."""

from dataclasses import dataclass

from torch import nn


@dataclass(frozen=True)
class Shallow:
    width: int = 32

    def build(self, channels: int) -> nn.Module:
        first = nn.Conv2d(channels, self.width, 3, padding=1)
        return nn.Sequential(first, nn.ReLU(), nn.Conv2d(self.width, channels, 3, padding=1))
