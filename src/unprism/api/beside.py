"""The arrays that a result holds beside its cube `x`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from unprism.data import Array, Raster
from unprism.errors import require
from unprism.io.read import read, variables
from unprism.io.records import STD, read_record
from unprism.io.stores import KIND
from unprism.report.records import HISTORY
from unprism.scenes.builtin import PREFIX


class Beside:
    """`cube` was read from `source`. Nothing more is loaded until it is asked for."""

    def __init__(self, source: Any, cube: Raster, variable: str | None, band_axis: int | None):
        self.source, self.cube, self.band_axis = source, cube, band_axis
        is_builtin = isinstance(source, str) and source.startswith(PREFIX)
        found = {} if is_builtin or variable not in (None, "x") else variables(source)
        self.in_same_file = {"x", STD} <= set(found)
        self.is_recorded_file = bool(found and cube.attrs) and isinstance(source, str | os.PathLike)
        self.recorded = found if KIND in cube.attrs else {}

    def std(self) -> Array | None:
        if not (self.in_same_file or self._has_file_of_std()):
            return None
        std = read(self.source, "cube", STD, self.band_axis).values
        shape = self.cube.values.shape
        require(std.shape == shape, f"{self.cube.name}: x is {shape}, but {STD} is {std.shape}")
        return std

    def _has_file_of_std(self) -> bool:
        record = read_record(Path(self.source)) if self.is_recorded_file else None
        return bool(record and record.has_std())

    def residual(self) -> Array | None:
        if "residual" not in self.recorded:
            return None
        return read(self.source, "snapshot", "residual").values

    def histories(self) -> dict[str, Array]:
        names = [name for name in self.recorded if name.startswith(HISTORY)]
        return {name: np.ma.filled(self.recorded[name].load(), np.nan) for name in names}
