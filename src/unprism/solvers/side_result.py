"""What a finished solve says of its side camera."""

from dataclasses import dataclass

from torch import Tensor

from unprism.calibration.first_look import FirstLook
from unprism.calibration.noise import relative_error
from unprism.calibration.side_camera import CalibratedSide


@dataclass(frozen=True, eq=False)
class SideFit:
    figures: dict[str, float]  # under the names that a store gives them
    response: Tensor  # (channel, band), on the CPU; from the cube to the linear picture, up to 1


def assess_side(side: CalibratedSide, x: Tensor, look: FirstLook) -> SideFit:
    found, binning = side.found, side.view.binning
    residual = side.seen((side.y - side.predicted(x)) * side.valid)
    figures = {
        "scale": found.placement.scale * binning,
        "rotation_deg": found.placement.degrees,
        "shift_down_px": found.placement.shift[0] * binning,
        "shift_right_px": found.placement.shift[1] * binning,
        "gamma": found.gamma,
        "blur_px": found.blur**0.5,
        "used": float(side.valid.float().mean()),
        "residual": float(relative_error(residual, side.y, side.valid)),
    }
    response = look.as_cube(side.response.cpu().T[:, :, None])[:, :, 0].T
    return SideFit(figures, response / look.views[0].scale)
