"""The values that pass between files and the API."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, tuple[tuple[str, ...], Array]]


@dataclass(frozen=True, eq=False)
class Raster:
    """Float32 pictures, (band, row, col), from a file or an array called `name`.

    `attrs` and `mask` are what one of our own stores recorded. `integer` tells raw counts apart.
    """

    values: Array
    name: str
    wavelengths: Array | None = None
    integer: np.dtype[Any] | None = None
    attrs: dict[str, Any] = field(default_factory=dict)
    mask: Array | None = None


@dataclass(frozen=True, eq=False)
class Bundle:
    """Named arrays with their dimensions: an xarray data set, without xarray's start-up time."""

    arrays: Arrays
    attrs: dict[str, Any]

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name][1]

    def get(self, name: str) -> Array | None:
        return self[name] if name in self.arrays else None

    def to_xarray(self) -> Any:
        import xarray

        dataset = xarray.Dataset(self.arrays, attrs=self.attrs)
        return dataset.set_coords("wavelength") if "wavelength" in dataset else dataset

    @classmethod
    def from_xarray(cls, dataset: Any) -> "Bundle":
        arrays = {name: (array.dims, array.values) for name, array in dataset.variables.items()}
        return cls(arrays, dict(dataset.attrs))
