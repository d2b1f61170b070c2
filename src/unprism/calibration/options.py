"""The parameters under the key `calibration`."""

import math
from dataclasses import dataclass

from unprism.errors import require


@dataclass(frozen=True)
class SelfCalibration:
    """What the solver is to find out from the snapshot itself."""

    check: bool = True  # refuse a mask whose pattern is not in the snapshot
    align: bool = True  # estimate the mask's shift, rotation, scale and blur
    bench: bool = True  # the same for the prism's errors, the detector's blur and the mask's level
    estimate_dark: bool = True  # a level that all pixels read without light
    find_hot_pixels: bool = True  # and cosmic rays, and leave them out of the fit
    holdout: float = 0.02  # the share of pixels kept out of the fit for the first rounds
    estimate_noise: bool = True  # otherwise only declared noise counts
    noise_gain: float = 1.1  # how strongly noise lowers the fidelity weight

    def __post_init__(self) -> None:
        require(0 <= self.holdout <= 0.5, "holdout must lie between 0 and 0.5")
        require(0 <= self.noise_gain < math.inf, "noise_gain must not be negative")
