"""TIFF, with what GDAL adds to it."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from unprism.data import Array
from unprism.errors import require
from unprism.io.attributes import decoded
from unprism.io.contents import Variable, Variables
from unprism.io.readers.pictures import grey, is_grey, opaque_part
from unprism.io.wavelengths import stored_wavelengths


def tiff(path: Path) -> Variables:
    with _strict(path) as file:
        main = max(file.series, key=_prominence)
        # Written a page at a time, each page is a series of its own.
        parts = [
            index
            for index, series in enumerate(file.series)
            if (series.shape, _prominence(series)) == (main.shape, _prominence(main))
        ]
        require(
            len({file.series[index].dtype for index in parts}) == 1,
            "its pages differ in depth, so they are not the bands of one cube",
        )
        page, shape, axes = main.keyframe, main.shape, main.axes
        if len(parts) > 1:
            shape, axes = (len(parts), *shape), "I" + axes
        tags = {name: page.tags.valueof(name) for name in ("GDAL_NODATA", "GDAL_METADATA")}
        listed = (file.shaped_metadata or [{}])[0].get("wavelength")
        samples = axes.find("S")
        has_alpha = samples >= 0 and page.extrasamples[-1:] in ((1,), (2,))
        is_colour = samples >= 0 and _is_colour(page)

    # NumPy arrays of 3 or 4 bands are saved as planes of red, green and blue unless told otherwise.
    maybe_bands = is_colour and axes == "SYX"
    if maybe_bands or not (is_colour or has_alpha):
        band_shape, band_axes = shape, axes
    elif is_colour or shape[samples] == 2:
        band_shape, band_axes = shape[:samples] + shape[samples + 1 :], axes.replace("S", "")
    else:
        band_shape, band_axes = (*shape[:samples], shape[samples] - 1, *shape[samples + 1 :]), axes
    band_axis = _band_axis(band_shape, band_axes)
    gdal = _gdal_items(tags["GDAL_METADATA"])

    def load() -> Array:
        with _strict(path) as file:
            stack = [_brightness(file.series[index]) for index in parts]
            valid = _validity_mask(file, page.imagelength, page.imagewidth)
        values = np.stack(stack) if len(parts) > 1 else stack[0]
        if maybe_bands:
            colours = np.moveaxis(values, 0, -1)
            values = grey(colours) if is_grey(colours) else values
        elif len(band_shape) < len(shape):
            values = grey(np.moveaxis(values, samples, -1))
        elif has_alpha:
            values = opaque_part(*np.split(values, [-1], samples))
        if valid is not None:
            spread = valid[..., None] if band_axes.endswith("S") else valid
            values = np.ma.masked_where(np.broadcast_to(~spread, values.shape), values)
        attrs = _gdal_packing(gdal, values.shape, band_axis)
        return decoded(values, attrs | {"nodata": tags["GDAL_NODATA"]})

    wavelengths = _gdal_wavelengths(gdal) if listed is None else stored_wavelengths(listed)
    return {"image": Variable(band_shape, load, band_axis, wavelengths)}


@contextmanager
def _strict(path: Path) -> Iterator[Any]:
    """tifffile only logs a broken page, and goes on with the pages before it."""
    import tifffile

    def refuse(record: logging.LogRecord) -> bool:
        require(record.levelno < logging.ERROR, f"it is damaged or cut short ({record.msg})")
        return False

    tifffile.logger().addFilter(refuse)
    try:
        with tifffile.TiffFile(path) as file:
            yield file
    finally:
        tifffile.logger().removeFilter(refuse)


def _is_colour(page: Any) -> bool:
    return page.photometric in (2, 6) and page.samplesperpixel <= 4  # RGB or YCbCr


def _prominence(series: Any) -> tuple[bool, int, bool]:
    """Ranks the data above thumbnails, masks and colour previews, wherever those come."""
    page = series.keyframe
    accessory = page.is_reduced or page.is_mask
    return not accessory, page.imagelength * page.imagewidth, not _is_colour(page)


def _band_axis(shape: tuple[int, ...], axes: str) -> int | None:
    """Samples or pages are bands. Axes that tifffile calls Q are an array as it was saved."""
    if "S" in axes:
        return axes.index("S")
    others = [axis for axis, name in enumerate(axes) if name not in "YX" and shape[axis] > 1]
    return others[0] if others and "Q" not in axes else None


def _brightness(series: Any) -> Array:
    """The stored numbers, turned so that more means brighter."""
    page, values = series.keyframe, series.asarray()
    if page.photometric == 0 and values.dtype.kind in "bu":  # white is zero
        return ~values if values.dtype == bool else 2**page.bitspersample - 1 - values
    # A coloured palette is only a way to show the numbers. A grey one says how bright they are.
    if page.photometric == 3 and is_grey(page.colormap.T):
        levels = page.colormap[0] >> 8 if page.colormap.max() > 255 else page.colormap[0]
        if page.bitspersample <= 8:
            return levels.astype(np.uint8)[values.astype(np.uint8)]
    return values


def _validity_mask(file: Any, rows: int, cols: int) -> Array | None:
    """A page that marks which pixels have data, as GDAL writes one."""
    for page in (series.keyframe for series in file.series):
        if page.is_mask and page.shape == (rows, cols):
            return page.asarray() != 0
    return None


def _gdal_items(xml: str | None) -> dict[str, dict[int, str]]:
    """GDAL's metadata by name, and then by band; -1 stands for the whole file."""
    items: dict[str, dict[int, str]] = {}
    for item in ElementTree.fromstring(xml) if xml else ():
        name = item.get("role") or item.get("name", "").lower()
        if item.get("role") or "wavelength" in name:
            items.setdefault(name, {})[int(item.get("sample", -1))] = item.text or ""
    return items


def _gdal_packing(
    items: dict[str, dict[int, str]], shape: tuple[int, ...], band_axis: int | None
) -> dict[str, Array]:
    along_bands = [size if axis == band_axis else 1 for axis, size in enumerate(shape)]
    bands = range(math.prod(along_bands))
    return {
        name: np.reshape([float(items[role].get(band, default)) for band in bands], along_bands)
        for name, role, default in (("scale_factor", "scale", 1), ("add_offset", "offset", 0))
        if role in items
    }


def _gdal_wavelengths(items: dict[str, dict[int, str]]) -> Array | None:
    units = next(iter(items.get("wavelength_units", {}).values()), "")
    for name, unit in (("wavelength", units), ("central_wavelength_um", "um")):
        if listed := [text for band, text in sorted(items.get(name, {}).items()) if band >= 0]:
            return stored_wavelengths([float(text.split()[0]) for text in listed], unit)
    return None
