"""An optical system: a filter array, where each pixel has its own response to each band."""

from torch import Tensor

from unprism.optics import Geometry, Operator
from unprism.optics.systems import Shape, top_left


class FilterArray:
    def mask_shape(self, cube: Shape, geometry: Geometry) -> Shape:
        return cube

    def cube_shape(self, snapshot: tuple[int, int], mask: Tensor, geometry: Geometry) -> Shape:
        return len(mask), *snapshot

    def operator(self, cube: Shape, mask: Tensor, geometry: Geometry) -> Operator:
        return Operator(top_left(mask, cube), offsets=(0.0,) * cube[0])
