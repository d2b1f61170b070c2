"""What a file holds, listed from its header so that nothing is loaded in vain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from unprism.data import Array

BAND_DIMENSIONS = {"band", "bands", "wavelength", "wavelengths", "channel", "frame", "shot"}
PICTURE_DIMENSIONS = {"row", "col", "y", "x", "line", "sample", "lat", "lon", "height", "width"}


@dataclass(frozen=True)
class Variable:
    """One array. `load` gives a masked array where the file declares pixels without data.

    The other fields are set where the file, not a guess, gives them. `wavelengths` are in nm.
    """

    shape: tuple[int, ...]
    load: Callable[[], Any]
    band_axis: int | None = None
    wavelengths: Array | None = None
    units: str = ""
    dims: tuple[str, ...] = ()

    @property
    def rank(self) -> int:
        return sum(size > 1 for size in self.shape)


Variables = dict[str, Variable]


@dataclass(frozen=True)
class Contents:
    """A file's arrays, by name, and its own attributes where they may be one of our results'."""

    variables: Variables
    attrs: dict[str, Any] = field(default_factory=dict)


def named_band_axis(dims: Sequence[str]) -> int | None:
    """The axis that is named for bands, or the only one that is not named for rows or columns."""
    names = [name.lower() for name in dims]
    for axis, name in enumerate(names):
        if name in BAND_DIMENSIONS:
            return axis
    others = [axis for axis, name in enumerate(names) if name not in PICTURE_DIMENSIONS]
    return others[0] if len(names) == 3 and len(others) == 1 else None
