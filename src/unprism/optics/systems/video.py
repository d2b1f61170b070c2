"""Coded-exposure video: each frame has a mask of its own, and nothing moves."""

from torch import Tensor

from unprism.errors import require
from unprism.optics.operator import Operator
from unprism.optics.systems import Geometry, Shape, top_left


class Video:
    def mask_shape(self, cube: Shape, geometry: Geometry) -> Shape:
        return cube

    def cube_shape(self, snapshot: tuple[int, int], mask: Tensor, geometry: Geometry) -> Shape:
        require(
            mask.shape[1:] == snapshot,
            f"the snapshot is {snapshot[0]} x {snapshot[1]} and the mask "
            f"{mask.shape[1]} x {mask.shape[2]}; for video they must match",
        )
        return geometry.known_bands(mask) or 1, *snapshot

    def operator(self, cube: Shape, mask: Tensor, geometry: Geometry) -> Operator:
        require(len(mask) > 1, "video needs a (row, col, frame) mask")
        return Operator(top_left(mask, cube), (0.0,) * cube[0])
