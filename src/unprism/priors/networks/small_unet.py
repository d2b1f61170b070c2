"""A small U-Net on the smooth part of each spectrum."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unprism.errors import require
from unprism.filters import dct_matrix


@dataclass(frozen=True)
class SmallUnet:
    """Works on the first `components` spectral cosines, with `width` channels at each level.

    With `residual` it predicts a correction to its input; otherwise the cube itself.
    """

    width: int = 32
    depth: int = 2
    components: int = 8
    residual: bool = True

    def __post_init__(self) -> None:
        require(min(self.width, self.components) >= 1, "width and components must be positive")
        require(1 <= self.depth <= 4, "depth must lie between 1 and 4")

    def build(self, channels: int) -> nn.Module:
        return _Unet(self, channels)


class _Unet(nn.Module):
    cosines: Tensor

    def __init__(self, shape: SmallUnet, bands: int) -> None:
        super().__init__()
        width, count = shape.width, min(shape.components, bands)
        self.residual = shape.residual
        cosines = dct_matrix(bands)[:count] / torch.arange(1.0, count + 1)[:, None].sqrt()
        self.register_buffer("cosines", cosines[..., None, None])
        self.first = nn.Conv2d(count, width, 3, padding=1)
        self.down = nn.ModuleList(self._block(width) for _ in range(shape.depth))
        self.up = nn.ModuleList(self._block(width) for _ in range(shape.depth))
        self.last = nn.Conv2d(width, count, 3, padding=1)

    def _block(self, width: int) -> nn.Module:
        # Without an estimate to start from, training needs the normalisation.
        norm = nn.Identity() if self.residual else nn.BatchNorm2d(width, track_running_stats=False)
        return nn.Sequential(nn.Conv2d(width, width, 3, padding=1), norm, nn.ReLU())

    def forward(self, cube: Tensor) -> Tensor:
        analysis = self.cosines / self.cosines.square().sum(1, keepdim=True)
        features, skips = F.relu(self.first(F.conv2d(cube, analysis))), []
        for block in self.down:
            skips.append(features)
            features = block(F.avg_pool2d(features, 2))
        for block in self.up:
            skip = skips.pop() if self.residual else 0
            features = block(F.interpolate(features, scale_factor=2.0) + skip)
        output = F.conv2d(self.last(features), self.cosines.transpose(0, 1))
        return cube + output if self.residual else output
