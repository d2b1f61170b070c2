"""Single-disperser CASSI: the mask codes every band, then a prism moves the bands apart."""

from torch import Tensor

from unprism.errors import require
from unprism.optics.mask_stack import band_windows
from unprism.optics.operator import Operator
from unprism.optics.systems import Geometry, Shape, top_left

# The share of the spread by which a snapshot may be too long or too short.
LOOSEST_CROP = 0.4


class Cassi:
    def mask_shape(self, cube: Shape, geometry: Geometry) -> Shape:
        return 1, cube[1], cube[2]

    def cube_shape(self, snapshot: tuple[int, int], mask: Tensor, geometry: Geometry) -> Shape:
        axis, across = geometry.axis, -3 - geometry.axis
        spread, bands = snapshot[axis] - mask.shape[axis], geometry.known_bands(mask)
        sizes = (
            f"the snapshot is {snapshot[0]} x {snapshot[1]} "
            f"and the mask {mask.shape[1]} x {mask.shape[2]}"
        )
        other = "down or up" if axis == -1 else "right or left"
        require(
            spread or snapshot[across] <= mask.shape[across],
            f"{sizes}, which does not fit direction {geometry.direction}; try --direction {other}",
        )
        require(spread >= 0, f"{sizes}: the mask is the larger; are the two swapped?")
        require(snapshot[across] == mask.shape[across], f"{sizes}: they must share one side")
        require(spread or bands, f"{sizes}, so no band moved; is it --optics dual or video?")
        bands = bands or geometry.bands_within(spread)
        needed = geometry.spread(bands)
        # The solver looks for where a loosely cropped snapshot's bands lie.
        loosely_cropped = len(mask) == 1 and abs(spread - needed) <= LOOSEST_CROP * needed
        fits = spread == needed or (len(mask) > 1 and spread == 0 and needed < snapshot[axis])
        require(
            fits or loosely_cropped,
            f"{sizes}, but {bands} bands spread over {needed} px; "
            "check the number of bands or wavelengths, --step and --optics",
        )
        size = list(snapshot)
        size[axis] -= needed if fits else spread
        return bands, size[0], size[1]

    def operator(self, cube: Shape, mask: Tensor, geometry: Geometry) -> Operator:
        offsets, axis = geometry.band_offsets(cube[0]), geometry.axis
        spread = geometry.spread(cube[0])
        if len(mask) == cube[0] > 1 and mask.shape[axis] == cube[axis] + spread:
            mask = band_windows(mask, offsets, axis, cube[axis])
        return Operator(top_left(mask, cube), offsets, axis)
