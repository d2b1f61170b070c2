"""The values that pass between files and the API."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, tuple[tuple[str, ...], Array]]

# Plain arrays are (row, col, band), but ours are (band, row, col), and a shape often cannot tell.
_BANDS_FIRST: WeakValueDictionary[int, Array] = WeakValueDictionary()


def is_bands_first(values: Array) -> bool:
    """Whether this is the very array behind a cube that unprism returned, as `cube.x.values` is."""
    return _BANDS_FIRST.get(id(values)) is values


@dataclass(frozen=True, eq=False)
class Raster:
    """Float32 pictures, (band, row, col), from a file or an array called `name`.

    `attrs` and `mask` are what one of our own outputs recorded. `integer` tells raw counts apart.
    Pixels without data are NaN.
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

        for dims, values in self.arrays.values():
            if len(dims) == 3:
                _BANDS_FIRST[id(values)] = values
        dataset = xarray.Dataset(self.arrays, attrs=self.attrs)
        return dataset.set_coords("wavelength") if "wavelength" in dataset else dataset
