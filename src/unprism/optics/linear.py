"""What a solver may assume of any camera."""

from typing import Protocol

from torch import Tensor


class LinearOperator(Protocol):
    """H, from a (band, row, col) cube to a picture. Autograd can follow both maps."""

    @property
    def cube_shape(self) -> tuple[int, int, int]: ...

    @property
    def detector_shape(self) -> tuple[int, ...]: ...

    def forward(self, x: Tensor) -> Tensor:
        """Hx."""

    def adjoint(self, y: Tensor) -> Tensor:
        """Hᵀy."""

    def cropped(self, rows: slice, cols: slice) -> tuple["LinearOperator", tuple[slice, ...]]:
        """H for a part of the scene, and the part of the detector that it lights."""
