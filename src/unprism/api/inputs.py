"""Turns the options that several functions share into checked values."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from unprism.data import Raster
from unprism.errors import about, require
from unprism.io.wavelengths import read_numbers, read_wavelengths
from unprism.parameters import build

T = TypeVar("T")
# A flat-fielded mask may overshoot 1 a little; anything above this is in counts.
LARGEST_TRANSMISSION = 2.0
LIST_READERS = {
    "offsets": read_numbers,
    "wavelengths": read_wavelengths,
    "resample": read_wavelengths,
}


def gather(kind: type[T], options: Mapping[str, Any], base: T | None = None) -> T:
    """The dataclass from those options that it has and that were given; lists may be files."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    given = {name: value for name, value in options.items() if name in names and value is not None}
    lists = {name: LIST_READERS[name](given[name]).tolist() for name in given.keys() & LIST_READERS}
    return build(kind, given | lists, base)


def mask_tensor(mask: Raster) -> Tensor:
    """The mask as a transmission. Raw counts have no physical scale, so they peak at 1."""
    values = mask.values
    with about(mask.name):
        require(np.isfinite(values).all(), "the mask holds NaN or infinite values")
        require(values.max() > 0, "the mask is black: it lets no light through")
        require(values.min() >= -0.25 * values.max(), "the mask has clearly negative values")
    return torch.from_numpy(
        values / values.max() if values.max() > LARGEST_TRANSMISSION else values
    )
