"""What was measured of one scene."""

from dataclasses import dataclass

from torch import Tensor

from unprism.optics.operator import Operator


@dataclass(frozen=True, eq=False)
class View:
    """One picture, y = Hx + noise. Pixels of y that are not finite are left out of the fit."""

    y: Tensor
    operator: Operator
    sigma: float | None = None  # the noise's standard deviation, where it is known
    mask_std: Tensor | None = None  # the same for each pixel of a calibrated mask that errs
    known: bool = False  # the operator was calibrated, so no error of it is sought
    name: str = ""  # for messages


@dataclass(frozen=True, eq=False)
class SidePicture:
    """What an ordinary camera saw of the scene, at any size and with any gamma."""

    values: Tensor  # (channel, row, col); NaN where it is clipped
    response: Tensor | None = None  # (channel, band), up to a factor for each channel
    eight_bits: bool = False
    name: str = "the side picture"


@dataclass(frozen=True, eq=False)
class Measurement:
    views: tuple[View, ...]
    peak: float | None = None  # the top of the scene's range, where it is known
    side: SidePicture | None = None

    @property
    def cube_shape(self) -> tuple[int, int, int]:
        return self.views[0].operator.cube_shape
