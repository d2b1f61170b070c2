"""Turns the options that several functions share into checked values."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from unprism.api.bad_pixels import without_hot_pixels
from unprism.data import Raster
from unprism.errors import about, require
from unprism.io.lists import read_numbers
from unprism.io.wavelengths import read_wavelengths
from unprism.parameters import build

T = TypeVar("T")
# A flat-fielded mask may overshoot 1 a little; anything above this is in counts.
LARGEST_TRANSMISSION = 2.0
# Less its dark frame, a mask's noise may dip below zero by this share of its peak.
DEEPEST_NOISE = 0.25
LIST_READERS = {
    "offsets": read_numbers,
    "mask_shift": read_numbers,
    "spare": read_numbers,
    "wavelengths": read_wavelengths,
    "resample": read_wavelengths,
    "span": read_wavelengths,
}


def checked(kind: type[T], **options: Any) -> T:
    """The dataclass from those options that are not None; lists may be text or files."""
    given = {name: value for name, value in options.items() if value is not None}
    lists = {name: LIST_READERS[name](given[name]).tolist() for name in given.keys() & LIST_READERS}
    return build(kind, given | lists)


def gather(kind: type[T], options: Mapping[str, Any]) -> T:
    """The same from a mapping that also holds other options."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return checked(kind, **{name: value for name, value in options.items() if name in names})


def mask_tensor(mask: Raster) -> Tensor:
    """The mask as a transmission, with its hot pixels filled in."""
    return mask_and_hot_pixels(mask)[0]


def mask_and_hot_pixels(mask: Raster) -> tuple[Tensor, Tensor]:
    """Raw counts have no physical scale, so a mask in counts peaks at 1, hot pixels aside."""
    with about(mask.name):
        require(np.isfinite(mask.values).all(), "the mask holds NaN or infinite values")
        require(mask.values.max() > 0, "the mask is black: it lets no light through")
        values, hot = without_hot_pixels(torch.from_numpy(mask.values))
        peak = values.max()
        require(values.min() >= -DEEPEST_NOISE * peak, "the mask has clearly negative values")
    return values / peak if peak > LARGEST_TRANSMISSION else values, hot
