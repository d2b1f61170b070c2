"""What a calibrated camera does to each band. Its snapshots and cubes carry this as `camera`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike
from torch import Tensor

from unprism.calibration.alignment import described_pose, mask_error_std
from unprism.data import Array
from unprism.errors import require
from unprism.optics import Operator, View
from unprism.optics.bench import Bench, sigma_of, variance_of
from unprism.optics.smear import Smear
from unprism.optics.warp import POSE_SIZE
from unprism.parameters import build

CAMERA = "camera"
# Dividing by less than these shares of the white target's peak would only blow up noise.
FAINTEST_RESPONSE, DIMMEST_FIELD = 0.02, 0.05


@dataclass(frozen=True)
class CameraRecord:
    """The lists have one entry for each lit band. The first is the cube's `first_band`.

    docs/stores.md explains each field.
    """

    offsets: tuple[float, ...]
    lateral: tuple[float, ...]
    blur: tuple[float, ...]
    continuous: float
    blur_includes_drift: bool = False
    first_band: int = 0
    response: tuple[float, ...] | None = None
    flat_field: tuple[tuple[float, ...], ...] | None = None
    bench: dict[str, float] = field(default_factory=dict)
    alignment: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        lists = self.offsets, self.lateral, self.blur, self.response or self.offsets
        require(len(set(map(len, lists))) == 1, "its lists differ in their number of bands")

    def operator(self, nominal: Operator) -> Operator:
        smears = any(self.lateral) or any(self.blur) or self.continuous
        smear = Smear(self.lateral, self._gaussian_blur(), self.continuous) if smears else None
        return replace(nominal, offsets=self.offsets, smear=smear)

    def mask_std(self, mask: Tensor) -> Tensor | None:
        """The error to allow for: at the rim of a mask that had moved, and from a fixed pattern."""
        pose = described_pose(self.alignment, mask) if self.alignment else mask.new_zeros(POSE_SIZE)
        bench = Bench(pattern=self.bench.get("fixed_pattern", 0.0))
        return mask_error_std(mask, pose, bench) if pose.any() or bench else None

    def _gaussian_blur(self) -> tuple[float, ...]:
        """H splits a fractional drift between two lines, which is a part of any measured blur."""
        if not self.blur_includes_drift:
            return self.blur
        pairs = zip(self.blur, self.lateral, strict=True)
        return tuple(sigma_of(variance_of(blur) - (at % 1) * (-at % 1)) for blur, at in pairs)

    def as_cube(self, lit: Array, bands: int) -> Array:
        """A solve's (band, row, col) values as the cube's bands, and relative to any white."""
        if self.response:
            response = np.array(self.response, np.float32)
            lit = lit / response.clip(min=FAINTEST_RESPONSE * response.max())[:, None, None]
        if self.flat_field:
            lit = lit / flat_field(self.flat_field, lit.shape[1:])
        before, after = self.first_band, bands - self.first_band - len(lit)
        kept = lit[max(-before, 0) : len(lit) + min(after, 0)]
        return np.pad(kept, ((max(before, 0), max(after, 0)), (0, 0), (0, 0)))


def recorded_camera(attrs: Mapping[str, Any]) -> CameraRecord | None:
    return build(CameraRecord, attrs[CAMERA]) if CAMERA in attrs else None


def calibrated(view: View, attrs: Mapping[str, Any]) -> View:
    """The view through the camera that its snapshot records, if any."""
    if not (record := recorded_camera(attrs)):
        return view
    operator = record.operator(view.operator)
    return replace(view, operator=operator, mask_std=record.mask_std(operator.mask), known=True)


def polynomials(size: int, degree: int) -> Array:
    """Legendre's over one side of the scene, one a column."""
    return legvander(np.linspace(-1, 1, size), degree)


def flat_field(coefficients: ArrayLike, shape: tuple[int, ...]) -> Array:
    terms = np.asarray(coefficients)
    down, across = (polynomials(size, len(terms) - 1) for size in shape)
    return (down @ terms @ across.T).clip(min=DIMMEST_FIELD).astype(np.float32)
