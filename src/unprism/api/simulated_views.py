"""The further views that `simulate` can take of a scene."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from unprism.data import Array, Raster
from unprism.errors import require
from unprism.limits import MAX_SHOTS, check_shot_count
from unprism.optics import Operator
from unprism.optics.resampling import Placement, resampled

# Each channel's centre and standard deviation, with the bands spread from 0 to 1.
GREY, RGB = ((0.5, 0.45),), ((0.78, 0.15), (0.43, 0.17), (0.08, 0.14))
# A photo's pixels for each of the scene's, its turn in degrees, and its shift in the latter.
PHOTO_SCALE, PHOTO_TURN, PHOTO_SHIFT = 1.25, 1.5, (1.7, -2.4)
# A photo is this much wider than the scene, and this share of its values is clipped.
PHOTO_VIEW, PHOTO_CLIPPED = 1.1, 0.005
PHOTO_GAMMA = 2.2


def shot_seed(seed: int, shot: int) -> int:
    """Not seed + shot, which would repeat the noise of another seed's first shot."""
    return int(np.random.SeedSequence([seed, shot]).generate_state(1)[0])


@dataclass(frozen=True)
class MoreViews:
    """`unprism.simulate` explains each field."""

    shots: int = 1
    side: Literal["grey", "rgb", "photo"] | None = None

    def __post_init__(self) -> None:
        require(self.shots >= 1, "shots must be at least 1")
        check_shot_count(self.shots)

    def further_operators(self, first: Operator) -> Iterator[Operator]:
        """The mask slides on between shots, and what leaves on one side enters on the other."""
        for shot in range(1, self.shots):
            moves = [shot * size // MAX_SHOTS for size in first.mask.shape[1:]]
            yield first.with_mask(first.mask.roll(moves, (1, 2)))

    def side_picture(
        self, x: Tensor, relative_noise: float, seed: int
    ) -> tuple[Raster, Array | None]:
        """And its response, unless it is a photo. Its noise is this share of its rms."""
        places = torch.linspace(0, 1, len(x))
        curves = GREY if self.side == "grey" else RGB
        response = torch.stack([(-0.5 * ((places - at) / std) ** 2).exp() for at, std in curves])
        response /= response.sum(1, keepdim=True)
        light = torch.tensordot(response, x, 1)
        if self.side == "photo":
            rows, cols = (round(size * PHOTO_SCALE * PHOTO_VIEW) for size in x.shape[1:])
            turned = Placement.similar(1 / PHOTO_SCALE, PHOTO_TURN)
            light = resampled(light, Placement(turned.matrix, PHOTO_SHIFT), (rows, cols))
        draws = np.random.RandomState(shot_seed(seed, MAX_SHOTS)).standard_normal(light.shape)
        values = light.numpy() + relative_noise * float(light.square().mean().sqrt()) * draws
        name = f"the simulated {self.side} picture"
        if self.side != "photo":
            return Raster(values.astype(np.float32), name), response.numpy()
        brightest = np.quantile(values, 1 - PHOTO_CLIPPED)
        exposed = (values / (brightest if brightest > 0 else 1)).clip(0, 1)
        counts = np.rint(255 * exposed ** (1 / PHOTO_GAMMA)).astype(np.float32)
        return Raster(np.where(counts < 255, counts, np.nan), name, integer=np.dtype("u1")), None
