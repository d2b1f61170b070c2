"""Cropping, binning, resampling and normalising a scene, in that order."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from unprism.data import Array, Raster
from unprism.errors import about, require
from unprism.limits import check_size


@dataclass(frozen=True)
class Preparation:
    crop: tuple[int, int, int, int] | None = None  # top, left, height, width
    bin: int = 1
    wavelengths: tuple[float, ...] | None = None  # the file's own, in nm, where it has none
    resample: tuple[float, ...] | None = None
    normalize: Literal["max", "none"] = "max"

    def __post_init__(self) -> None:
        require(self.bin >= 1, "bin must be at least 1")
        require(self.normalize in ("max", "none"), "normalize must be max or none")
        require(
            self.crop is None or (min(self.crop[:2]) >= 0 and min(self.crop[2:]) >= 1),
            "crop is top, left, height, width: the first two from 0, the others from 1",
        )

    def apply(self, scene: Raster) -> Raster:
        with about(scene.name):
            cube = self._bin(self._crop(scene.values))
            wavelengths = labelled(scene, self.wavelengths).wavelengths
            if self.resample:
                require(
                    wavelengths is not None, "it has no wavelengths to resample; give --wavelengths"
                )
                cube = _resample(cube, np.asarray(wavelengths), np.array(self.resample))
                wavelengths = np.array(self.resample)
            require(
                np.isfinite(cube).all(),
                "the scene holds NaN or infinite values, or pixels marked as having no data; "
                "crop them off or fill them in",
            )
            require(cube.mean() > 0, "the scene holds no light: its values sum to zero or less")
        if self.normalize == "max":
            cube = cube / cube.max()
        return replace(
            scene, values=np.ascontiguousarray(cube, np.float32), wavelengths=wavelengths
        )

    def _crop(self, cube: Array) -> Array:
        top, left, height, width = self.crop or (0, 0, *cube.shape[1:])
        require(
            top + height <= cube.shape[1] and left + width <= cube.shape[2],
            f"the crop {self.crop} reaches outside its {cube.shape[1]} x {cube.shape[2]} pixels",
        )
        return cube[:, top : top + height, left : left + width]

    def _bin(self, cube: Array) -> Array:
        size = self.bin
        rows, cols = cube.shape[1] // size, cube.shape[2] // size
        require(rows and cols, f"it is smaller than one bin of {size} x {size}")
        if size == 1:
            return cube
        blocks = cube[:, : rows * size, : cols * size].reshape(-1, rows, size, cols, size)
        return np.asarray(blocks.mean(2).mean(3))


def labelled(cube: Raster, wavelengths: tuple[float, ...] | Array | None) -> Raster:
    if wavelengths is None:
        return cube
    count, bands = len(wavelengths), len(cube.values)
    require(count == bands, f"there are {count} wavelengths for {bands} bands")
    return replace(cube, wavelengths=np.array(wavelengths, np.float64))


def _resample(cube: Array, known: Array, wanted: Array) -> Array:
    """Linear interpolation between bands, and no extrapolation."""
    require(
        known.min() - 1e-6 <= wanted.min() and wanted.max() <= known.max() + 1e-6,
        f"it spans {known.min():g} to {known.max():g} nm, "
        f"which does not cover {wanted.min():g} to {wanted.max():g} nm",
    )
    check_size((len(wanted), *cube.shape[1:]))
    order = np.argsort(known)
    places = np.interp(wanted, known[order], np.arange(len(known)))
    bands = []
    for place in places:
        below, above = cube[order[int(place)]], cube[order[int(np.ceil(place))]]
        bands.append(below + np.float32(place % 1) * (above - below))
    return np.stack(bands)
