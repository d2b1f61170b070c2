"""HDF5, NetCDF and Zarr: groups of named arrays with attributes."""

import base64
import importlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unprism.data import Array
from unprism.errors import require
from unprism.io.attributes import described, fill_attribute, inherited, text
from unprism.io.contents import Contents, Variable
from unprism.io.stores import KIND

NETCDF_3 = (b"CDF\x01", b"CDF\x02")
OTHER_FORMATS = {b"CDF\x05": "NetCDF's 64-bit data format (CDF-5)", b"\x0e\x03\x13\x01": "HDF4"}


def hdf_or_netcdf(path: Path) -> Contents:
    with path.open("rb") as file:
        magic = file.read(4)
    require(
        magic not in OTHER_FORMATS,
        f"it is in {OTHER_FORMATS.get(magic)}, which unprism does not read; "
        "convert it to HDF5 or NetCDF-4",
    )
    return _netcdf_3(path) if magic in NETCDF_3 else _hdf5(path)


def _hdf5(path: Path) -> Contents:
    """NetCDF-4 files too, which are HDF5 files."""
    import h5py

    def load(name: str) -> Array:
        with h5py.File(path) as file:
            layout = file[name].id.get_create_plist()
            filters = [layout.get_filter(index)[0] for index in range(layout.get_nfilters())]
            if not all(map(h5py.h5z.filter_avail, filters)):
                importlib.import_module("hdf5plugin")  # registers Blosc, LZ4, Zstandard and more
            return file[name][...]

    variables = {}

    def visit(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or not item.shape:
            return
        if text(item.attrs.get("NAME", "")).startswith("This is a netCDF dimension but not"):
            return
        attrs = inherited(item.file.attrs) | inherited(item.parent.attrs)
        if item.dtype.kind in "if":
            attrs |= fill_attribute(item.fillvalue)
        dims = [axis.label or (Path(axis[0].name).name if len(axis) else "") for axis in item.dims]
        variables[name] = described(item.shape, partial(load, name), attrs | dict(item.attrs), dims)

    with h5py.File(path) as file:
        file.visititems(visit)
        return Contents(variables, dict(file.attrs) if KIND in file.attrs else {})


def _netcdf_3(path: Path) -> Contents:
    from scipy.io import netcdf_file

    def load(name: str) -> Array:
        with netcdf_file(path) as file:
            return np.array(file.variables[name].data)

    # The file is mapped, not read, and no reference to its arrays may outlive it.
    with netcdf_file(path) as file:
        shared = inherited(file._attributes)
        variables = {
            name: described(
                array.shape, partial(load, name), shared | array._attributes, array.dimensions
            )
            for name, array in file.variables.items()
        }
        return Contents(variables, dict(file._attributes))


def zarr_store(path: Path) -> Contents:
    import zarr

    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        return Contents({"array": _zarr_array(node, {})})
    variables = {
        name: _zarr_array(member, inherited(node.attrs))
        for name, member in node.members(max_depth=None)
        if isinstance(member, zarr.Array)
    }
    return Contents(variables, dict(node.attrs))


def _zarr_array(array: Any, shared: dict[str, Any]) -> Variable:
    attrs = shared | fill_attribute(array.fill_value) | dict(array.attrs)
    if isinstance(attrs.get("_FillValue"), str) and array.metadata.zarr_format == 3:
        # JSON has no NaN, so xarray writes a float as its eight bytes.
        if len(packed := base64.b64decode(attrs["_FillValue"] + "==")) == 8:
            attrs["_FillValue"] = np.frombuffer(packed, "<f8")
    elif "_ARRAY_DIMENSIONS" in attrs and (array.fill_value or "scale_factor" in attrs):
        # In format 2, xarray and GDAL keep no-data here. A bare zero is only Zarr's default.
        attrs.setdefault("_FillValue", array.fill_value)
    dims = getattr(array.metadata, "dimension_names", None) or attrs.get("_ARRAY_DIMENSIONS", ())
    return described(array.shape, partial(array.__getitem__, ...), attrs, dims)
