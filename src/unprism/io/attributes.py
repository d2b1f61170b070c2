"""What an array's attributes declare: no-data values, packing and wavelengths.

NetCDF, Zarr and HDF5 follow the CF conventions. ENVI and GDAL have other words for the same.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from unprism.data import Array
from unprism.io.contents import Variable, named_band_axis
from unprism.io.wavelengths import WAVELENGTH_NAMES, stored_wavelengths

NO_DATA_NAMES = r"(fill|missing|nodata|dataignore)value|nodata(vals)?"
# NetCDF fills unwritten floats with 9.97e36. No camera comes near it.
IMPOSSIBLY_BRIGHT = 1e30


def described(
    shape: Sequence[int], load: Callable[[], Any], attrs: Mapping[str, Any], dims: Sequence[Any]
) -> Variable:
    """An array that loads as its attributes say."""
    names = tuple(map(str, dims))
    return Variable(
        tuple(shape),
        lambda: decoded(np.asanyarray(load()), attrs),
        named_band_axis(names),
        _listed_wavelengths(attrs),
        text(attrs.get("units", attrs.get("unit", ""))),
        names,
    )


def decoded(stored: Array, attrs: Mapping[str, Any]) -> Array:
    """The values that the stored ones stand for, masked where they are declared to be none."""
    if stored.dtype.kind not in "uif":
        return stored
    unsigned = stored.dtype.kind == "i" and text(attrs.get("_Unsigned", "")).lower() == "true"
    missing = np.zeros((), bool)
    for name, value in attrs.items():
        if re.fullmatch(NO_DATA_NAMES, re.sub("[ _]", "", name.lower())):
            for marker in _numbers(value):
                with np.errstate(over="ignore"):
                    missing = missing | (stored == marker)
    if unsigned:  # NetCDF 3 has only signed types
        stored = stored.view(stored.dtype.str.replace("i", "u"))

    values = stored
    if "scale_factor" in attrs or "add_offset" in attrs:
        scale, offset = (
            np.asarray(attrs.get(name, default), np.float64)
            for name, default in (("scale_factor", 1), ("add_offset", 0))
        )
        if (scale != 1).any() or offset.any():
            values = stored * scale + offset

    low, high = attrs.get("valid_min"), attrs.get("valid_max")
    if np.size(attrs.get("valid_range", ())) == 2:
        low, high = attrs["valid_range"]
    for limit, beyond in ((low, np.less), (high, np.greater)):
        if limit is not None and (limit := np.asarray(limit)).dtype.kind in "uif":
            # A limit is in stored units, unless it is a float for packed integers.
            unpacked = limit.dtype.kind == "f" and stored.dtype.kind != "f"
            limit = limit.astype(stored.dtype) if unsigned and not unpacked else limit
            missing = missing | beyond(values if unpacked else stored, limit)
    return np.ma.masked_where(missing, values) if missing.any() else values


def fill_attribute(fill: Any) -> dict[str, Any]:
    """What HDF5 and Zarr put in unwritten places marks no data only if it cannot be light."""
    impossible = [value for value in _numbers(fill) if value < 0 or value > IMPOSSIBLY_BRIGHT]
    return {"_FillValue": impossible} if impossible else {}


def text(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _numbers(value: Any) -> list[float]:
    """Python numbers, which NumPy compares at the array's own precision."""
    try:
        return [float(item) for item in np.ravel(value)]
    except (TypeError, ValueError):  # a word such as "none" declares nothing
        return []


def _listed_wavelengths(attrs: Mapping[str, Any]) -> Array | None:
    lowered = {name.lower().replace(" ", "_"): value for name, value in attrs.items()}
    units = text(lowered.get("wavelength_units", lowered.get("wavelength_unit", "")))
    for name, value in lowered.items():
        if (named := re.fullmatch(WAVELENGTH_NAMES, name)) and len(listed := _numbers(value)) > 1:
            return stored_wavelengths(listed, units or named["unit"] or "")
    return None


def inherited(group_attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Those attributes of a group or file that also describe the arrays in it."""
    return {name: value for name, value in group_attrs.items() if "wavelength" in str(name).lower()}
