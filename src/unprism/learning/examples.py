"""What the network is trained on: generated scenes and cameras, or a lab's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from numpy.random import Generator
from torch import Tensor

from unprism.data import Array
from unprism.learning.cameras import generated_camera, snapshot
from unprism.learning.scenes import Size, generated_scene
from unprism.learning.trainer import Example
from unprism.optics import Operator

# Across the dispersion and along it. A short strip would have too many of its pixels near an end,
# where few bands overlap and the problem is easy.
STRIP = 40, 160


@dataclass(frozen=True, eq=False)
class Strips:
    """Without `cubes` the scenes are generated, and without a `camera` the cameras are."""

    photographs: Sequence[Array] = ()
    cubes: Sequence[Tensor] = ()
    camera: Operator | None = None

    def __call__(self, random: Generator) -> Example:
        cube = self.cubes[int(random.integers(len(self.cubes)))] if self.cubes else None
        camera, size = self.camera, STRIP
        if camera and camera.axis == -2:
            size = STRIP[1], STRIP[0]
        for whole in (cube, camera.mask if camera else None):
            if whole is not None:
                size = min(size[0], whole.shape[1]), min(size[1], whole.shape[2])
        if camera:
            camera = replace(camera, mask=_part(camera.mask, size, random), length=None)
        else:
            camera = generated_camera(size, random, None if cube is None else len(cube))
        if cube is None:
            x = generated_scene(camera.cube_shape[0], size, self.photographs, random)
        else:
            turned = cube.mT if min(cube.shape[1:]) >= max(size) and random.random() < 0.5 else cube
            x = _part(turned, size, random).flip([axis for axis in (1, 2) if random.random() < 0.5])
        return x, snapshot(x, camera, random)


def _part(pictures: Tensor, size: Size, random: Generator) -> Tensor:
    top, left = (
        int(random.integers(n - m + 1)) for n, m in zip(pictures.shape[1:], size, strict=True)
    )
    return pictures[:, top : top + size[0], left : left + size[1]].to(torch.float32).contiguous()
