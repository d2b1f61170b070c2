"""The values that pass between files and the API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Plain arrays are (row, col, band), but ours are (band, row, col), and a shape often cannot tell.
# xarray hands out bare arrays, which carry no mark of their own, so ours are known by identity.
_BANDS_FIRST: WeakValueDictionary[int, Array] = WeakValueDictionary()


def optional_values(dataset: Mapping[Any, Any], name: str) -> Array | None:
    """The values of a variable that an xarray data set may lack."""
    return dataset[name].values if name in dataset else None


def mark_bands_first(values: Array) -> None:
    _BANDS_FIRST[id(values)] = values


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
