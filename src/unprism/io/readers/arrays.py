"""NumPy's files, and arrays that are already in memory."""

import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from unprism.data import is_bands_first
from unprism.errors import InputError, require
from unprism.io.attributes import described, inherited
from unprism.io.contents import Contents, Variable, Variables


def npy(path: Path) -> Variables:
    with path.open("rb") as file:
        return {"array": Variable(_npy_shape(file), partial(np.load, path))}


def npz(path: Path) -> Variables:
    def load(name: str) -> Any:
        with np.load(path) as archive:
            return archive[name]

    variables = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            name = member.removesuffix(".npy")
            try:
                with archive.open(member) as file:
                    variables[name] = Variable(_npy_shape(file), partial(load, name))
            except InputError:
                continue  # pickled notes beside the data are passed over
    return variables


def _npy_shape(file: IO[bytes]) -> tuple[int, ...]:
    old = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    require(not dtype.hasobject, "it holds Python objects (a pickle), which unprism never loads")
    return shape


def in_memory(source: Any) -> Contents:
    """An xarray object, a torch tensor, or anything that NumPy takes for an array."""
    if hasattr(source, "data_vars"):
        return Contents(_labelled(dict(source.variables), inherited(source.attrs)), source.attrs)
    if hasattr(source, "coords"):
        lists = {name: item for name, item in source.coords.items() if item.ndim == 1}
        return Contents(_labelled(lists | {"array": source}, {}))
    values = source.detach().cpu().numpy() if hasattr(source, "detach") else source
    if not np.ma.isMaskedArray(values):
        values = np.asarray(values)
    band_axis = 0 if is_bands_first(values) else None
    return Contents({"array": Variable(values.shape, values.view, band_axis)})


def _labelled(arrays: dict[Any, Any], shared: dict[str, Any]) -> Variables:
    return {
        str(name): described(array.shape, array.to_numpy, shared | array.attrs, array.dims)
        for name, array in arrays.items()
    }
