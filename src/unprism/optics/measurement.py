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
    known: bool = False  # the operator was calibrated, so no error of it is sought


@dataclass(frozen=True, eq=False)
class Measurement:
    views: tuple[View, ...]
    peak: float | None = None  # the top of the scene's range, where it is known

    @property
    def cube_shape(self) -> tuple[int, int, int]:
        return self.views[0].operator.cube_shape
