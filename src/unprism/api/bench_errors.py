"""Simulates a real bench: the camera differs from the one that its owner believes in."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unprism.errors import require
from unprism.optics import Operator
from unprism.optics.bench import WIDEST_BLUR, Bench, variance_of
from unprism.optics.systems import MAX_STEP

# Beyond this a camera disperses diagonally, which is no longer an error of its bench.
STEEPEST_TILT = 20.0
# A hot pixel reads between these multiples of the brightest honest one.
HOT_RANGE = 1.0, 3.0
# Keeps the hot pixels' random numbers apart from the noise's, which have the same seed.
HOT_STREAM = 1


@dataclass(frozen=True)
class BenchErrors:
    """`unprism.simulate` explains each field. Lengths are in pixels."""

    true_step: float | None = None
    bow: float = 0.0
    tilt: float = 0.0
    continuous: bool = False
    blur: float = 0.0
    end_blur: float | None = None
    mask_shift: tuple[float, ...] = (0.0, 0.0)
    mask_level: float = 0.0
    spare: tuple[int, ...] = (0, 0)
    hot_pixels: float = 0.0

    def __post_init__(self) -> None:
        require(
            self.true_step is None or 0 < self.true_step <= MAX_STEP,
            f"true_step must be above 0 and at most {MAX_STEP}",
        )
        require(abs(self.tilt) <= STEEPEST_TILT, f"tilt must lie within ±{STEEPEST_TILT:g} degrees")
        require(0 <= self.blur <= WIDEST_BLUR, f"blur must lie between 0 and {WIDEST_BLUR:g} px")
        require(
            self.end_blur is None or self.blur <= self.end_blur <= WIDEST_BLUR,
            f"end_blur must lie between blur and {WIDEST_BLUR:g} px",
        )
        require(len(self.mask_shift) == 2, "mask_shift needs two numbers: down and right")
        require(len(self.spare) == 2, "spare needs two numbers: one for each end of the snapshot")
        require(self.mask_level >= 0, "mask_level must not be negative")
        require(0 <= self.hot_pixels <= 1, "hot_pixels is a share, between 0 and 1")

    def true_operator(self, nominal: Operator) -> Operator:
        """The camera that takes the snapshot."""
        operator = nominal.with_mask(self._moved(nominal.mask))
        if not nominal.disperses:
            require(
                not (self.true_step or self.bow or self.tilt or self.continuous or any(self.spare)),
                "true_step, bow, tilt, continuous and spare need optics that move the bands apart "
                "on the detector",
            )
        span = abs(nominal.offsets[-1] - nominal.offsets[0])
        true_span = self.true_step * (len(nominal.offsets) - 1) if self.true_step else span
        require(abs(self.bow) <= true_span / 4, "so large a bow would change the bands' order")
        defocus = variance_of(self.end_blur or self.blur) - variance_of(self.blur)
        operator = Bench(
            stretch=true_span - span,
            bow=self.bow,
            tilt=math.tan(math.radians(self.tilt)) * true_span,
            between=float(self.continuous),
            blur=variance_of(self.blur),
            defocus_first=defocus,
            defocus_last=defocus,
        ).dispersed(operator)
        if not any(self.spare):
            return operator
        require(max(map(abs, self.spare)) <= span, f"spare must lie within the ±{span:g} px spread")
        length = nominal.detector_shape[nominal.axis] + sum(self.spare)
        require(length > 0, "spare cuts off the whole snapshot")
        offsets = tuple(offset + self.spare[0] for offset in operator.offsets)
        return replace(operator, offsets=offsets, length=length)

    def photograph(self, mask: Tensor) -> Tensor:
        """The (n, row, col) mask as the lab's picture of it shows it."""
        if self.blur:
            from scipy.ndimage import gaussian_filter

            mask = torch.from_numpy(gaussian_filter(mask.numpy(), (0, self.blur, self.blur)))
        return mask + self.mask_level

    def with_hot_pixels(self, y: Tensor, seed: int) -> Tensor:
        if not self.hot_pixels:
            return y
        random = np.random.RandomState([seed, HOT_STREAM])
        hot = torch.from_numpy(random.random_sample(y.shape[-2:]) < self.hot_pixels)
        readings = torch.from_numpy(random.uniform(*HOT_RANGE, y.shape[-2:])).float()
        return y.where(~hot, y.max() * readings)

    def _moved(self, mask: Tensor) -> Tensor:
        """By SciPy's spline, so that the solver's own model of a move is not taken for granted."""
        if not any(self.mask_shift):
            return mask
        from scipy.ndimage import shift

        moved = [shift(band, self.mask_shift, mode="nearest") for band in mask.numpy()]
        return torch.from_numpy(np.stack(moved)).clamp(mask.min(), mask.max())
