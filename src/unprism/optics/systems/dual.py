"""Dual-disperser CASSI: each band meets the mask at its own offset, then is moved back."""

import torch
from torch import Tensor

from unprism.errors import require
from unprism.optics.operator import Operator
from unprism.optics.systems import Geometry, Shape, top_left


class Dual:
    def mask_shape(self, cube: Shape, geometry: Geometry) -> Shape:
        size = list(cube[1:])
        size[geometry.axis] += geometry.spread(cube[0])
        return 1, size[0], size[1]

    def cube_shape(self, snapshot: tuple[int, int], mask: Tensor, geometry: Geometry) -> Shape:
        spread = mask.shape[geometry.axis] - snapshot[geometry.axis]
        bands = geometry.known_bands(mask)
        require(
            bands or spread > 0,
            f"the mask is no longer than the snapshot in direction {geometry.direction}, "
            "so the band count is unknown; give --bands",
        )
        return bands or geometry.bands_that_span(spread), *snapshot

    def operator(self, cube: Shape, mask: Tensor, geometry: Geometry) -> Operator:
        axis = geometry.axis
        if len(mask) == 1:
            # A mask too short for the last band repeats, as simulations usually take it to.
            mask = torch.cat(
                [
                    mask.roll(-int(at), axis).lerp(mask.roll(-int(at) - 1, axis), at % 1)
                    for at in geometry.band_offsets(cube[0])
                ]
            )
        return Operator(top_left(mask, cube), (0.0,) * cube[0], axis)
