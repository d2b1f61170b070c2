"""Any source of pictures as a Raster: finds the variable and the band axis, or asks."""

import os
import re
from pathlib import Path
from typing import Any, Literal

import numpy as np

from unprism.data import Array, Bundle, Raster
from unprism.errors import InputError, UnprismError, about, require
from unprism.io import formats
from unprism.io.formats import Contents, Variable
from unprism.io.stores import KIND, own_attrs, read_store
from unprism.io.wavelengths import in_nanometres
from unprism.limits import check_size

Role = Literal["cube", "snapshot", "mask", "dark"]
# Where a file holds several pictures, the names that the field gives to each role.
USUAL_NAMES: dict[Role, str] = {
    "cube": r"x|img|cube|orig|truth|hsi",
    "snapshot": r"y|meas(_real|urement)?|snapshot",
    "mask": r"mask(_3d(_shift)?)?|phi",
    "dark": r"dark",
}
WAVELENGTH_NAMES = r"wave_?lengths?|wvl|wl|lambdas?"


def read(
    source: Any,
    role: Role = "cube",
    variable: str | None = None,
    band_axis: int | None = None,
) -> Raster:
    """Read a path, a plain array, or an xarray object. Errors name the source."""
    if isinstance(source, Raster):
        return source
    is_path = isinstance(source, str | os.PathLike)
    name = str(source) if is_path else f"the {role}"
    if is_path and own_attrs(Path(source)):
        source = read_store(Path(source))
    elif hasattr(source, "data_vars"):
        source = Bundle.from_xarray(source)
    with about(name):
        try:
            return _raster(source, name, role, variable, band_axis)
        except UnprismError:
            raise
        except Exception as error:  # each library has its own ways to say that a file is broken
            raise InputError(f"cannot read it; it is damaged or cut short ({error})") from error


def _contents(source: Any) -> Contents:
    if isinstance(source, str | os.PathLike):
        return formats.contents(Path(source))
    if isinstance(source, Bundle):
        return Contents({name: _held(*pair) for name, pair in source.arrays.items()})
    values = source.detach().cpu().numpy() if hasattr(source, "detach") else np.asarray(source)
    wavelengths = getattr(source, "coords", {}).get("wavelength")
    listed = None if wavelengths is None or not wavelengths.ndim else list(wavelengths.values)
    return Contents({"array": _held(getattr(source, "dims", None), values, plain=True)}, listed)


def _held(dims: tuple[str, ...] | None, values: Array, plain: bool = False) -> Variable:
    axis = formats.band_axis(dims)
    return Variable(values.shape, lambda: values, 2 if axis is None and plain else axis)


def _raster(source: Any, name: str, role: Role, variable: str | None, axis: int | None) -> Raster:
    found = _contents(source)
    attrs = source.attrs if isinstance(source, Bundle) and KIND in source.attrs else {}
    if attrs and not variable:
        variable = {"cube": "x", "mask": "mask"}.get(role, "y")
        require(variable in found.variables, f"it is a stored {attrs[KIND]}, not a {role}")
    chosen = found.variables[_choose(found.variables, role, variable)]
    check_size(chosen.shape)
    values = np.asarray(chosen.load())
    require(
        values.dtype.kind in "buif", f"it holds {values.dtype} values; unprism needs real numbers"
    )
    wavelengths = _wavelengths(found)
    if axis is None:
        axis = chosen.band_axis
    while values.ndim > 3 and 1 in values.shape:
        values, axis = values.squeeze(values.shape.index(1)), None
    require(
        values.ndim in (2, 3) and values.size, f"its shape {values.shape} is no picture or cube"
    )
    if values.ndim == 2:
        values = values[None]
    else:
        axis = _band_axis(values.shape, wavelengths, role) if axis is None else axis
        require(-3 <= axis < 3, f"the band axis must be 0, 1 or 2, not {axis}")
        values = np.moveaxis(values, axis, 0)
    if role != "snapshot" and wavelengths is not None and len(wavelengths) != len(values):
        wavelengths = None
    integer = values.dtype if values.dtype.kind in "ui" else None
    with np.errstate(over="ignore"):
        values = np.array(values, np.float32, order="C")
    mask = source.get("mask") if attrs else None
    return Raster(values, name, wavelengths, integer, attrs, mask)


def _choose(variables: dict[str, Variable], role: Role, wanted: str | None) -> str:
    listing = ", ".join(f"{name} {found.shape}" for name, found in variables.items()) or "nothing"
    if wanted:
        require(wanted in variables, f"it has no variable {wanted!r}; it holds {listing}")
        return wanted
    rank = {name: sum(size > 1 for size in found.shape) for name, found in variables.items()}
    pictures = [name for name in variables if rank[name] in (2, 3)]
    require(pictures, f"it holds no picture or cube of numbers; it holds {listing}")

    def named(names: list[str], kind: Role) -> list[str]:
        return [
            name for name in names if re.fullmatch(f"(.*/)?({USUAL_NAMES[kind]})", name.lower())
        ]

    if role == "cube":
        pictures = [name for name in pictures if rank[name] == 3] or pictures
    others = [name for kind in USUAL_NAMES if kind != role for name in named(pictures, kind)]
    choices = named(pictures, role) or [name for name in pictures if name not in others]
    choices = pictures if len(pictures) == 1 else choices
    option = "--mask-variable" if role == "mask" else "--variable"
    require(len(choices) == 1, f"it holds {listing}; pick the {role} with {option}")
    return choices[0]


def _wavelengths(found: Contents) -> Array | None:
    values = found.wavelengths
    for name, variable in found.variables.items():
        listed = sum(size > 1 for size in variable.shape) <= 1
        if listed and re.fullmatch(f"(.*/)?({WAVELENGTH_NAMES})", name.lower()):
            check_size(variable.shape)
            values = variable.load()
    if values is None or np.asarray(values).dtype.kind not in "uif":
        return None
    return in_nanometres(np.asarray(values, np.float64).ravel())


def _band_axis(shape: tuple[int, ...], wavelengths: Array | None, role: Role) -> int:
    """Last by convention, unless the wavelengths or the shape clearly say first."""
    if wavelengths is not None and len(wavelengths) in shape:
        return max(axis for axis in range(3) if shape[axis] == len(wavelengths))
    first, middle, last = shape
    short, long = sorted((middle, last))
    could_be_first = first < short and long <= 2 * short and (2 * first <= short or middle == last)
    if not could_be_first:
        return 2
    if 4 * first <= short:
        return 0
    option = "--mask-band-axis" if role == "mask" else "--band-axis"
    raise InputError(
        f"its shape {shape} could be (row, col, band) or (band, row, col); "
        f"give {option} 2 or {option} 0"
    )
