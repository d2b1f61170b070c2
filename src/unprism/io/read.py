"""Any source of pictures as a Raster: finds the variable, its bands and its record, or asks."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from unprism.data import Array, Raster
from unprism.errors import InputError, UnprismError, about, require
from unprism.io import formats
from unprism.io.axes import as_three_axes, likely_band_axis
from unprism.io.contents import Contents, Variable, Variables
from unprism.io.flat_attrs import restored
from unprism.io.readers.arrays import in_memory
from unprism.io.records import STD, read_record
from unprism.io.stores import KIND, errors_as_damage, own_attrs, require_whole
from unprism.io.wavelengths import WAVELENGTH_NAMES, is_spectral_unit, stored_wavelengths
from unprism.limits import MAX_BANDS, check_size

Role = Literal["cube", "snapshot", "mask", "dark"]
# Where a file holds several pictures, the names that the field gives to each role.
USUAL_NAMES: dict[Role, str] = {
    "cube": r"x|img|cube|orig|truth|hsi",
    "snapshot": r"y|meas(_real|urement)?|snapshot",
    "mask": r"mask(_3d(_shift)?)?|phi",
    "dark": r"dark",
}
# Between a group and its member in HDF5 and Zarr, and between a struct and its field in MATLAB.
SEPARATOR = r"[/.]"


def read(
    source: Any,
    role: Role = "cube",
    variable: str | None = None,
    band_axis: int | None = None,
    *,
    zero_is_black: bool | None = None,
) -> Raster:
    """Read a path, a plain array, or an xarray object. Errors name the source.

    Pixels that are declared to have no data become NaN. Many files declare zero as that value;
    with `zero_is_black`, the default for all but snapshots, such pixels stay zero.
    """
    if isinstance(source, Raster):
        return source
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    name = str(source) if path else f"the {role}"
    if zero_is_black is None:
        zero_is_black = role != "snapshot"
    reading = _Reading(name, role, variable, band_axis, zero_is_black)
    try:
        with about(name), library_errors():
            return reading.file(path) if path else reading.pick(in_memory(source), in_memory=True)
    except InputError:
        if path:
            with about(name):
                formats.refuse_lfs_pointers(path)
        raise


def variables(source: Any) -> Variables:
    """The arrays that a source holds, by name. None is loaded."""
    if not isinstance(source, str | os.PathLike):
        return in_memory(source).variables
    with about(source), library_errors():
        return formats.contents(Path(source)).variables


@contextmanager
def library_errors() -> Iterator[None]:
    try:
        yield
    except (UnprismError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError("cannot read it: permission denied") from error
    except ImportError as error:
        raise InputError(f"reading it needs a package that is missing ({error})") from error
    except Exception as error:  # each library has its own ways to say that a file is broken
        raise InputError(f"cannot read it; it is damaged or cut short ({error})") from error


@dataclass(frozen=True)
class _Reading:
    """What the caller asked of one source."""

    name: str
    role: Role
    variable: str | None
    band_axis: int | None
    zero_is_black: bool

    def pick(self, contents: Contents, in_memory: bool = False) -> Raster:
        """The array for this role. One of our own results brings its attributes and its mask."""
        found = contents.variables
        if KIND not in contents.attrs:
            return self._raster(found, self._choose(found), in_memory)
        attrs = restored(contents.attrs)
        own = {"cube": "x", "mask": "mask"}.get(self.role, "y")
        require(self.variable or own in found, f"it is a stored {attrs[KIND]}, not a {self.role}")
        raster = self._raster(found, self._choose(found) if self.variable else own)
        mask = found["mask"].load() if "mask" in found else None
        return replace(raster, attrs=attrs, mask=mask)

    def file(self, path: Path) -> Raster:
        if own_attrs(path):
            require_whole(path)
            with errors_as_damage():
                return self.pick(formats.contents(path))
        contents, record = formats.contents(path), read_record(path)
        if not record:
            return self.pick(contents)
        found = contents.variables
        if self.variable == STD and record.has_std():
            (std,) = formats.contents(record.checked_std_path()).variables.values()
            found = {STD: std}
        for name, variable in found.items():
            if variable.band_axis is None:  # we write bands last where the format cannot say
                variable = replace(variable, band_axis=2)
            if variable.wavelengths is None:
                variable = replace(variable, wavelengths=record.wavelengths)
            found[name] = variable
        if "mask" in found:
            mask = found["mask"].load()
            mask = np.ascontiguousarray(np.moveaxis(mask, 2, 0) if mask.ndim == 3 else mask)
        elif (mask := record.mask()) is not None and self.role == "mask":
            found = {"mask": Variable(mask.shape, mask.view, 0, record.wavelengths)}
        raster = self._raster(found, self._choose(found))
        in_its_role = record.attrs[KIND] == self.role
        return replace(raster, attrs=record.attrs, mask=mask) if in_its_role else raster

    def _choose(self, found: Variables) -> str:
        listing = ", ".join(f"{name} {item.shape}" for name, item in found.items()) or "nothing"
        if self.variable:
            parts = re.split(SEPARATOR, self.variable.lstrip("/"))
            spelt_alike = [name for name in found if re.split(SEPARATOR, name) == parts]
            require(spelt_alike, f"it has no variable {self.variable!r}; it holds {listing}")
            return self.variable if self.variable in found else spelt_alike[0]
        pictures = [name for name, item in found.items() if item.rank in (2, 3)]
        require(pictures, f"it holds no picture or cube of numbers; it holds {listing}")

        def named(role: Role) -> list[str]:
            return [name for name in pictures if re.fullmatch(USUAL_NAMES[role], _leaf(name))]

        if self.role == "cube":
            pictures = [name for name in pictures if found[name].rank == 3] or pictures
        others = [name for role in USUAL_NAMES if role != self.role for name in named(role)]
        choices = named(self.role) or [name for name in pictures if name not in others]
        choices = pictures if len(pictures) == 1 else choices
        # Beside a MATLAB variable, a struct usually holds the settings that made it.
        choices = [name for name in choices if not re.search(r"[.{]", name)] or choices
        option = "--mask-variable" if self.role == "mask" else "--variable"
        require(len(choices) == 1, f"it holds {listing}; pick the {self.role} with {option}")
        return choices[0]

    def _raster(self, found: Variables, name: str, in_memory: bool = False) -> Raster:
        chosen = found[name]
        check_size(chosen.shape)
        stored = np.asanyarray(chosen.load())
        require(
            stored.dtype.kind in "buif",
            f"it holds {stored.dtype} values; unprism needs real numbers",
        )
        lists = _wavelength_lists(found, name)
        stored, axis = as_three_axes(stored, chosen.band_axis, self.band_axis)
        if axis is None:
            option = "--mask-band-axis" if self.role == "mask" else "--band-axis"
            axis = likely_band_axis(stored.shape, list(map(len, lists)), option, in_memory)
        stored = np.moveaxis(stored, axis, 0)
        if self.role != "snapshot":  # a snapshot's wavelengths are those of the cube to come
            lists = [listed for listed in lists if len(listed) == len(stored)]
        with np.errstate(over="ignore"):
            values = np.array(stored, np.float32, order="C")
        if np.ma.is_masked(stored):
            missing = np.ma.getmaskarray(stored)
            values[missing & (values != 0) if self.zero_is_black else missing] = np.nan
        integer = stored.dtype if stored.dtype.kind in "ui" else None
        return Raster(values, self.name, lists[0] if lists else None, integer)


def _leaf(name: str) -> str:
    return re.split(SEPARATOR, name)[-1].lower()


def _wavelength_lists(found: Variables, chosen: str) -> list[Array]:
    """The lists that may be this variable's wavelengths, in nm, the likeliest first."""
    cube = found[chosen]

    def is_list(name: str, variable: Variable) -> bool:
        if variable.rank > 1 or math.prod(variable.shape) > MAX_BANDS:
            return False
        if re.fullmatch(WAVELENGTH_NAMES, _leaf(name)):
            # A lone `lambda` is a regulariser's weight.
            return variable.rank == 1 or (cube.rank == 2 and _leaf(name).startswith("wave"))
        along_bands = cube.band_axis is not None and cube.dims[cube.band_axis :][:1] == (
            _leaf(name),
        )
        return along_bands and is_spectral_unit(variable.units)

    def distance(name: str) -> tuple[bool, bool]:
        elsewhere = re.split(SEPARATOR, name)[:-1] != re.split(SEPARATOR, chosen)[:-1]
        return elsewhere, not _leaf(name).startswith("wave")

    lists = [cube.wavelengths]
    for name in sorted((name for name in found if is_list(name, found[name])), key=distance):
        named = re.fullmatch(WAVELENGTH_NAMES, _leaf(name))
        units = found[name].units or (named and named["unit"]) or ""
        lists.append(stored_wavelengths(found[name].load(), units))
    return [listed for listed in lists if listed is not None]
