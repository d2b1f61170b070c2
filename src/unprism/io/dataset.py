"""The xarray data set that holds a snapshot, a cube, a checkpoint or scores."""

from collections.abc import Mapping
from typing import Any

import xarray

from unprism.data import Array, mark_bands_first
from unprism.io.flat_attrs import flattened

Arrays = dict[str, tuple[tuple[str, ...], Array]]


class Dataset(xarray.Dataset):
    """An `xarray.Dataset` whose attributes may nest, which NetCDF's cannot."""

    __slots__ = ()

    def to_netcdf(self, *arguments: Any, **options: Any) -> Any:
        """As xarray's, with each nested attribute written as JSON text."""
        plain = self.copy()
        plain.attrs = flattened(self.attrs)
        return xarray.Dataset.to_netcdf(plain, *arguments, **options)


def make_dataset(arrays: Arrays, attrs: Mapping[str, Any]) -> Dataset:
    """From each array's dimensions and values. `wavelength` becomes a coordinate."""
    for _, values in arrays.values():
        if values.ndim == 3:
            mark_bands_first(values)
    dataset = Dataset(arrays, attrs=attrs)
    return dataset.set_coords("wavelength") if "wavelength" in dataset else dataset
