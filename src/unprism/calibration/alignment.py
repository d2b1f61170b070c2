"""What follows from a mask's pose. See optics.warp for a pose."""

import math
from collections.abc import Mapping

from torch import Tensor

from unprism.optics.bench import Bench
from unprism.optics.warp import (
    BLUR_ACROSS,
    BLUR_DOWN,
    DOWN,
    GROWTH,
    POSE_SIZE,
    RIGHT,
    SOFTNESS,
    TURN,
    corner_distance,
    from_outside,
    warp,
)

# The rim's error is overstated a little, and more while it could sway the search for the pose.
RIM_ERROR_FACTOR, RIM_ERROR_FACTOR_IN_SEARCH = 1.3, 5.0
# The detail that a photograph lacks, over the part of it that sharper interpolation restores.
ALIASING_ERROR_FACTOR = 2.5
# A fixed pattern is overstated too: it must be cheaper to blame on the mask than on the scene.
PATTERN_ERROR_FACTOR = 1.8
# A real photograph's error over the snapshot's misfit, since a fit hides most of it in streaks.
PHOTOGRAPH_ERROR_FACTOR, LARGEST_PHOTOGRAPH_ERROR = 5.0, 0.12


def posed_mask(photograph: Tensor, pose: Tensor, bench: Bench) -> Tensor:
    """The mask that the snapshot was taken through."""
    mask = bench.mask(photograph)
    if not pose.any():
        return mask
    moved = warp(mask, pose)
    return moved.lerp(moved.clamp(mask.min(), mask.max()), bench.clipping)


def mask_error_std(mask: Tensor, pose: Tensor, bench: Bench, searching: bool = False) -> Tensor:
    """The rms error to allow for at each pixel of the mask at this pose."""
    factor = RIM_ERROR_FACTOR_IN_SEARCH if searching else RIM_ERROR_FACTOR
    variance = factor**2 * mask.var() * from_outside(mask, pose).square()
    if pose[SOFTNESS] < 0:
        # Sharper than a spline: the mask has detail between its pixels that the photograph lacks.
        spline = pose.clone()
        spline[SOFTNESS] = 0
        restored = warp(mask, pose) - warp(mask, spline)
        variance += ALIASING_ERROR_FACTOR**2 * restored.square().mean()
    return (variance + (PATTERN_ERROR_FACTOR * bench.pattern * mask.mean()) ** 2).sqrt()


def photograph_error_std(mask: Tensor, misfit: Tensor) -> Tensor:
    """On a real bench the mask is never just as its photograph shows it, moved or not."""
    return (PHOTOGRAPH_ERROR_FACTOR * misfit).clamp(max=LARGEST_PHOTOGRAPH_ERROR) * mask.mean()


def described_pose(described: Mapping[str, float], mask: Tensor) -> Tensor:
    """Undoes `describe`."""
    pose, corner = mask.new_zeros(POSE_SIZE), corner_distance(mask)
    pose[DOWN], pose[RIGHT] = described["shift_down_px"], described["shift_right_px"]
    pose[TURN] = corner * math.radians(described["rotation_deg"])
    pose[GROWTH] = corner * (described["scale"] - 1)
    pose[SOFTNESS] = described["softness"]
    pose[BLUR_DOWN], pose[BLUR_ACROSS] = described["blur_down_px2"], described["blur_across_px2"]
    return pose


def describe(pose: Tensor, mask: Tensor) -> dict[str, float]:
    """The pose in the units that a result reports."""
    values, corner = pose.tolist(), corner_distance(mask)
    return {
        "shift_down_px": values[DOWN],
        "shift_right_px": values[RIGHT],
        "rotation_deg": math.degrees(values[TURN] / corner),
        "scale": 1 + values[GROWTH] / corner,
        "softness": values[SOFTNESS],
        "blur_down_px2": values[BLUR_DOWN],
        "blur_across_px2": values[BLUR_ACROSS],
    }
