"""Measures how one picture of the mask has moved, and blurred, against another."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage, signal

from unprism.api.bad_pixels import without_hot_pixels
from unprism.api.lit_area import Crop, background, lit_area
from unprism.data import Array
from unprism.errors import MismatchError, require

SMALLEST_MASK = 24
# Vignetting and uneven light differ between frames, and have no detail finer than this.
SHADING_PX = 4.0
# In radians a pixel. Above the second, aliasing breaks the rule that a move only turns the phase.
LOWEST_FREQUENCY, HIGHEST_FREQUENCY = 0.3, 1.6
RINGS = 8
# Two pictures of one mask correlate far better than this, even if one is out of focus.
WEAKEST_MATCH = 0.35


@dataclass(frozen=True, eq=False)
class MaskPicture:
    """The `area` of a frame that the mask covers, without background or hot pixels."""

    values: Array
    hot: Array
    area: Crop

    @classmethod
    def within(cls, frame: Array) -> "MaskPicture":
        require(np.isfinite(frame).all(), "it holds NaN or infinite values")
        require(min(frame.shape) >= SMALLEST_MASK and np.ptp(frame), "it shows no mask")
        area = lit_area(frame)
        require(min(area.shape) >= SMALLEST_MASK, f"it shows no mask {SMALLEST_MASK} px wide")
        values, hot = without_hot_pixels(torch.from_numpy(area.of(frame)[None]))
        return cls(values[0].numpy() - np.float32(background(frame, area)), hot[0].numpy(), area)

    @property
    def detail(self) -> Array:
        return self.values - ndimage.gaussian_filter(self.values, SHADING_PX)


def register(picture: MaskPicture, reference: MaskPicture) -> tuple[float, float, float]:
    """How many pixels down and right it lies on the sensor, and the variance of its extra blur."""
    ours, theirs = picture.detail, reference.detail
    correlation = signal.correlate(ours, theirs, method="fft")
    whole = np.array(np.unravel_index(correlation.argmax(), correlation.shape)) - theirs.shape + 1
    ours, theirs = (
        values[max(move[0], 0) :, max(move[1], 0) :]
        for values, move in ((ours, whole), (theirs, -whole))
    )
    rows, cols = np.minimum(ours.shape, theirs.shape)
    ours, theirs = ours[:rows, :cols], theirs[:rows, :cols]
    match = (ours * theirs).sum() / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-30)
    if match < WEAKEST_MATCH or min(rows, cols) < SMALLEST_MASK:
        raise MismatchError(
            "they do not show the same mask; each frame must be of the mask alone, evenly lit by "
            "one wavelength. For snapshots of scenes, give --mask"
        )
    down, right, variance = _fine_difference(ours, theirs)
    down += int(whole[0]) + picture.area.top - reference.area.top
    right += int(whole[1]) + picture.area.left - reference.area.left
    return float(down), float(right), variance


def _fine_difference(ours: Array, theirs: Array) -> tuple[float, float, float]:
    """A move d turns frequency k by -k·d, and a blur of variance v scales it by exp(-v|k|²/2)."""
    window = np.outer(*(signal.windows.tukey(side, 0.3) for side in ours.shape))
    moved, still = np.fft.rfft2(ours * window), np.fft.rfft2(theirs * window)
    k_down, k_right = np.meshgrid(
        2 * np.pi * np.fft.fftfreq(ours.shape[0]),
        2 * np.pi * np.fft.rfftfreq(ours.shape[1]),
        indexing="ij",
    )
    radius = np.hypot(k_down, k_right)
    used = (radius > LOWEST_FREQUENCY) & (radius < HIGHEST_FREQUENCY)
    cross, power = (moved * still.conj())[used], np.abs(still[used]) ** 2
    k, radius = np.stack([k_down[used], k_right[used]], 1), radius[used]

    root = np.sqrt(np.abs(cross))
    move = np.linalg.lstsq(k * root[:, None], -np.angle(cross) * root)[0]
    in_phase = (cross * np.exp(1j * k @ move)).real
    ring = np.digitize(radius, np.linspace(LOWEST_FREQUENCY, HIGHEST_FREQUENCY, RINGS + 1)[1:-1])
    parts = in_phase, power, power * radius**2
    shared, own, moments = (np.bincount(ring, part) for part in parts)
    seen = shared > 0
    gains, squares = shared[seen] / own[seen], moments[seen] / own[seen]
    slope = np.polyfit(squares, np.log(gains), 1, w=gains * np.sqrt(own[seen]))[0]
    return float(move[0]), float(move[1]), float(-2 * slope)
