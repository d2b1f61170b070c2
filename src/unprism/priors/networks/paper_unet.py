"""The network of Meng, Yu, Xu and Yuan (2021): a U-Net without skip connections."""

from dataclasses import dataclass

from torch import nn

from unprism.errors import require


@dataclass(frozen=True)
class PaperUnet:
    """`width` channels at full size, doubled at each of `depth` halvings."""

    width: int = 64
    depth: int = 4

    def __post_init__(self) -> None:
        require(self.width >= 1 and 0 <= self.depth <= 4, "width must be positive, depth 0 to 4")

    def build(self, channels: int) -> nn.Module:
        widths = [self.width * 2**level for level in range(self.depth)]
        layers = _block(channels, self.width)
        for width in widths:
            layers += [nn.AvgPool2d(2), *_block(width, 2 * width)]
        for width in reversed(widths):
            layers += [nn.ConvTranspose2d(2 * width, 2 * width, 2, 2), *_block(2 * width, width)]
        return nn.Sequential(*layers, nn.Conv2d(self.width, channels, 1), nn.Tanh())


def _block(before: int, after: int) -> list[nn.Module]:
    return [
        layer
        for inputs in (before, after)
        for layer in (
            nn.Conv2d(inputs, after, 3, padding=1),
            nn.BatchNorm2d(after, track_running_stats=False),
            nn.ReLU(inplace=True),
        )
    ]
