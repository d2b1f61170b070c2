"""MATLAB files. What a struct or a cell holds is named as in MATLAB: `s.img`, `c{2}`."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unprism.data import Array
from unprism.io.contents import Variable, Variables

NUMBERS = re.compile(r"double|single|logical|sparse|u?int\d+")
Named = Iterator[tuple[str, Variable]]


def mat(path: Path) -> Variables:
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(path)[0] == 2:
        return _version_73(path)

    def load(name: str) -> Array:
        return _dense(loadmat(path, variable_names=[name])[name])

    variables = {}
    for name, shape, kind in whosmat(path):
        if NUMBERS.fullmatch(kind):
            variables[name] = Variable(shape, partial(load, name))
        elif kind in ("struct", "cell"):  # the header does not list their members
            variables.update(_members(name, load(name)))
    return variables


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def _members(name: str, value: Any) -> Named:
    if not hasattr(value, "dtype"):
        return
    if value.dtype.names:
        for number, struct in enumerate(value.ravel("F"), 1):
            prefix = name if value.size == 1 else f"{name}({number})"
            for field in value.dtype.names:
                yield from _members(f"{prefix}.{field}", struct[field])
    elif value.dtype == object:
        for number, cell in enumerate(value.ravel("F"), 1):
            yield from _members(f"{name}{{{number}}}", cell)
    elif value.dtype.kind in "buifc":
        yield name, Variable(value.shape, partial(_dense, value))


def _version_73(path: Path) -> Variables:
    """An HDF5 file, in which every array has its axes in reverse."""
    import h5py
    from scipy.sparse import csc_array

    def load(place: str) -> Array:
        with h5py.File(path) as file:
            return file[place][...].T

    def load_sparse(place: str, shape: tuple[int, int]) -> Array:
        with h5py.File(path) as file:
            if "data" not in file[place]:
                return np.zeros(shape)
            parts = tuple(file[place][part][...] for part in ("data", "ir", "jc"))
        return csc_array(parts, shape).toarray()

    def members(name: str, item: Any) -> Named:
        if "MATLAB_sparse" in item.attrs:
            shape = int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
            yield name, Variable(shape, partial(load_sparse, item.name, shape))
        elif isinstance(item, h5py.Group):
            for field, member in item.items():
                yield from members(f"{name}.{field}", member)
        elif h5py.check_ref_dtype(item.dtype):
            for number, reference in enumerate(item[...].ravel(), 1):
                yield from members(f"{name}{{{number}}}", item.file[reference])
        elif item.attrs.get("MATLAB_class") != b"char" and "MATLAB_empty" not in item.attrs:
            yield name, Variable(item.shape[::-1], partial(load, item.name))

    with h5py.File(path) as file:
        named = [name for name in file if not name.startswith("#")]
        return dict(member for name in named for member in members(name, file[name]))
