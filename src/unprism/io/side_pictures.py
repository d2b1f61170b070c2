"""A side camera's picture, which unlike a snapshot may be in colour."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from unprism.data import Array, Raster
from unprism.errors import about, require
from unprism.io.read import library_errors
from unprism.io.readers.pictures import is_grey
from unprism.limits import check_size

MOST_CHANNELS = 4  # red, green, blue and alpha
JPEG = (".jpg", ".jpeg")
# Compression leaves a clipped highlight anywhere above this.
JPEG_CLIPPED = 250


def read_side(source: Any) -> Raster:
    """One or three channels, with NaN where the picture is clipped or transparent."""
    is_file = isinstance(source, str | os.PathLike)
    name = str(source) if is_file else "the side picture"
    with about(name), library_errors():
        require(not is_file or Path(source).exists(), "no such file")
        stored = np.squeeze(_decoded(Path(source)) if is_file else np.asarray(source))
        require(stored.dtype.kind in "uif", f"it holds {stored.dtype} values, not real numbers")
        check_size(stored.shape)
        pixels = stored[..., None] if stored.ndim == 2 else stored
        if pixels.ndim == 3 and pixels.shape[-1] > MOST_CHANNELS:
            pixels = np.moveaxis(pixels, 0, -1)
        require(
            pixels.ndim == 3 and pixels.shape[-1] <= MOST_CHANNELS < min(pixels.shape[:2]),
            f"its shape is {stored.shape}, which is not a grey or RGB picture's",
        )
    values = np.moveaxis(pixels[..., : 1 if is_grey(pixels) else 3], -1, 0).astype(np.float32)
    if pixels.shape[-1] in (2, 4) and pixels[..., -1].any():
        values[:, pixels[..., -1] == 0] = np.nan
    # A sensor clips at any level, whatever the file's depth. If it does not, this costs one pixel.
    tops = values.max((1, 2), initial=0, where=np.isfinite(values), keepdims=True)
    if is_file and Path(source).suffix.lower() in JPEG:
        tops = tops.clip(max=JPEG_CLIPPED)
    values[values >= tops] = np.nan
    integer = stored.dtype if stored.dtype.kind in "ui" else None
    return Raster(np.ascontiguousarray(values), name, integer=integer)


def _decoded(path: Path) -> Array:
    suffix = path.suffix.lower()
    if suffix == ".png":
        from imagecodecs import png_decode  # Pillow would cut colours to 8 bits

        return np.asarray(png_decode(path.read_bytes()))
    if suffix in (".tif", ".tiff"):
        import tifffile

        return np.asarray(tifffile.imread(path))
    if suffix in (*JPEG, ".bmp"):
        from PIL import Image, ImageOps

        with Image.open(path) as image:
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    require(suffix == ".npy", "a side picture must be a PNG, JPEG, BMP, TIFF or .npy file")
    return np.asarray(np.load(path))
