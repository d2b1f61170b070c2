"""The ways in which a real bench differs from the camera that its owner believes in."""

import math
from dataclasses import astuple, dataclass, replace
from functools import lru_cache

import torch
from torch import Tensor

from unprism.filters import dct_matrix
from unprism.optics.operator import Operator
from unprism.optics.smear import Smear, gaussian

# Undoing a photograph's blur gives up on detail that the blur has weakened below this factor.
WEAKEST_DETAIL = 0.03
WIDEST_BLUR = 4.0


@dataclass(frozen=True)
class Bench:
    """All zero on an ideal bench. Lengths are in pixels, and blurs are variances."""

    stretch: float = 0.0  # how much further the last band lands from the first
    bow: float = 0.0  # the same for the middle band, beyond its share of the stretch
    tilt: float = 0.0  # the last band's move across the dispersion, down or right
    between: float = 0.0  # see Smear
    blur: float = 0.0  # of the detector, which the mask's photograph has too
    # The blur beyond the photograph's, as a parabola through three bands.
    defocus_first: float = 0.0
    defocus_middle: float = 0.0
    defocus_last: float = 0.0
    mask_level: float = 0.0  # what the photograph reads where the mask is closed
    clipping: float = 0.0  # 1 if a moved mask stays within its photograph's range
    pattern: float = 0.0  # the contrast of a fixed pattern that the photograph lacks

    def __bool__(self) -> bool:
        return any(astuple(self))

    def dispersed(self, nominal: Operator) -> Operator:
        """The nominal operator with this bench's dispersion and blur. Its mask stays."""
        if not replace(self, mask_level=0.0, clipping=0.0, pattern=0.0):
            return nominal
        first, last = nominal.offsets[0], nominal.offsets[-1]
        places = [(offset - first) / ((last - first) or 1) for offset in nominal.offsets]
        sign = math.copysign(1, last - first)
        offsets = tuple(
            offset + sign * (self.stretch * place + 4 * self.bow * place * (1 - place))
            for offset, place in zip(nominal.offsets, places, strict=True)
        )
        smear = Smear(
            lateral=tuple(self.tilt * place for place in places),
            blur=tuple(sigma_of(self.blur + self.defocus_at(place)) for place in places),
            between=self.between,
        )
        length = nominal.detector_shape[nominal.axis]
        return replace(nominal, offsets=offsets, length=length, smear=smear)

    def defocus_at(self, place: float) -> float:
        """`place` runs from 0 at the first band to 1 at the last."""
        parabola = (
            self.defocus_first * (1 - place) * (1 - 2 * place)
            + self.defocus_middle * 4 * place * (1 - place)
            + self.defocus_last * place * (2 * place - 1)
        )
        return max(parabola, 0.0)

    def describe(self, nominal: Operator, mask_unit: float) -> dict[str, float]:
        """The errors that it has, in the units that a result reports."""
        span = abs(nominal.offsets[-1] - nominal.offsets[0]) + self.stretch
        found = {}
        if self.stretch:
            found["step_px"] = span / (len(nominal.offsets) - 1)
        if self.bow:
            found["bow_px"] = self.bow
        if self.tilt:
            found["tilt_deg"] = math.degrees(math.atan2(self.tilt, span))
        if self.between:
            found["continuous"] = self.between
        if self.blur:
            found["blur_px"] = sigma_of(self.blur)
        if self.defocus_first or self.defocus_middle or self.defocus_last:
            for band, place in ("first", 0), ("middle", 0.5), ("last", 1):
                found[f"blur_{band}_band_px"] = sigma_of(self.blur + self.defocus_at(place))
        if self.mask_level:
            found["mask_level"] = self.mask_level * mask_unit
        if self.pattern:
            found["fixed_pattern"] = self.pattern
        return found

    def mask(self, photograph: Tensor) -> Tensor:
        """The (n, row, col) mask that this bench would photograph so."""
        mask = photograph - self.mask_level
        return deblurred(mask, sigma_of(self.blur)) if self.blur else mask


@lru_cache(maxsize=4096)
def sigma_of(variance: float) -> float:
    """The width of the Gaussian whose samples have this variance. Above 0.6 px it is the root."""
    if variance <= 0:
        return 0.0
    low, high = 0.0, WIDEST_BLUR
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if variance_of(middle) < variance else (low, middle)
    return high


@lru_cache(maxsize=4096)  # searches in `sigma_of` share their first steps
def variance_of(sigma: float) -> float:
    return sum(shift**2 * tap for shift, tap in gaussian(sigma).items())


def deblurred(pictures: Tensor, sigma: float) -> Tensor:
    """A blur that is mirrored at the edges only scales each cosine."""
    down, across = (dct_matrix(size).to(pictures) for size in pictures.shape[-2:])

    def response(size: int) -> Tensor:
        frequency = torch.pi * torch.arange(size).to(pictures) / size
        taps = gaussian(sigma).items()
        return torch.stack([tap * (shift * frequency).cos() for shift, tap in taps]).sum(0)

    gain = response(len(down))[:, None] * response(len(across))
    inverse = (gain + WEAKEST_DETAIL**2) / (gain.square() + WEAKEST_DETAIL**2)
    return down.T @ (down @ pictures @ across.T * inverse) @ across
