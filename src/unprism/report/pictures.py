"""Cubes and snapshots as pictures."""

import math
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from unprism.data import Array

if TYPE_CHECKING:
    import xarray

# The CIE 1931 observer as sums of skewed Gaussians, fitted by Wyman, Sloan and Shirley (2013).
# Each lobe is its height, its centre, and its widths below and above the centre, in nm.
OBSERVER = (
    ((1.056, 599.8, 37.9, 31.0), (0.362, 442.0, 16.0, 26.7), (-0.065, 501.1, 20.4, 26.2)),
    ((0.821, 568.8, 46.9, 40.5), (0.286, 530.9, 16.3, 31.1)),
    ((1.217, 437.0, 11.8, 36.0), (0.681, 459.0, 26.0, 13.8)),
)
XYZ_TO_SRGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)


def observer(wavelengths: Array) -> Array:
    curves = np.zeros((3, len(wavelengths)))
    for curve, lobes in zip(curves, OBSERVER, strict=True):
        for height, centre, below, above in lobes:
            widths = np.where(wavelengths < centre, below, above)
            curve += height * np.exp(-0.5 * ((wavelengths - centre) / widths) ** 2)
    return curves


def spans_the_visible(wavelengths: Array | None) -> bool:
    return bool(wavelengths is not None and wavelengths.min() <= 480 and wavelengths.max() >= 600)


def colour_weights(bands: int, wavelengths: Array | None) -> Array:
    """(3, band) weights to linear sRGB, under which a flat spectrum is grey.

    Bands that are unlabelled, or miss much of the visible, are spread over it as false colour.
    """
    if bands == 1:
        return np.ones((3, 1))
    if wavelengths is None or not spans_the_visible(wavelengths):
        wavelengths = np.linspace(450, 650, bands)
    order, visible = np.argsort(wavelengths), np.arange(380.0, 781.0)
    # Spectra are joined by straight lines, and continued flat beyond their ends.
    tents = np.stack(
        [np.interp(visible, wavelengths[order], order == band) for band in range(bands)]
    )
    weights = XYZ_TO_SRGB @ observer(visible) @ tents.T
    return np.asarray(weights / weights.sum(1, keepdims=True))


def linear_rgb(cube: Array, wavelengths: Array | None) -> Array:
    weights = colour_weights(len(cube), wavelengths).astype(np.float32)
    channels = np.tensordot(weights, cube, 1)  # in this order, the cube is not copied
    return np.nan_to_num(np.moveaxis(channels, 0, -1), posinf=0, neginf=0)


def white_level(values: Array) -> float:
    """Just under the maximum, so that one glint does not darken the picture."""
    sample = values.ravel()[:: 1 + 7 * (values.size // 7_000_000)]
    finite = sample[np.isfinite(sample)]
    level = float(np.quantile(finite, 0.999)) if finite.size else 0.0
    return level if level > 0 else float(finite.max(initial=0)) or 1.0


def encode(linear: Array, white: float) -> Image.Image:
    level = np.clip(np.nan_to_num(linear / white), 0, 1)
    curved = np.where(level <= 0.0031308, 12.92 * level, 1.055 * level ** (1 / 2.4) - 0.055)
    return Image.fromarray((curved * 255 + 0.5).astype(np.uint8))


def srgb(cube: Array, wavelengths: Array | None) -> Image.Image:
    linear = linear_rgb(cube, wavelengths)
    return encode(linear, white_level(linear))


def grey(values: Array, white: float) -> Image.Image:
    return Image.fromarray(
        (np.clip(np.nan_to_num(values / white), 0, 1) * 255 + 0.5).astype(np.uint8)
    )


def heat(values: Array, top: float) -> Image.Image:
    """Black through red and yellow to white."""
    return grey(3 * np.abs(values)[..., None] / top - np.arange(3), 1.0)


def sheet(
    pictures: list[Image.Image], labels: list[str], columns: int | None = None
) -> Image.Image:
    columns = columns or math.ceil(math.sqrt(len(pictures)))
    label_width = 6 * max(map(len, labels))
    width, height = max(pictures[0].width, label_width) + 4, pictures[0].height + 18
    page = Image.new("RGB", (columns * width, math.ceil(len(pictures) / columns) * height), "white")
    for index, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        left, top = index % columns * width + 2, index // columns * height
        page.paste(picture, (left, top + 16))
        ImageDraw.Draw(page).text((left, top + 2), label, fill="black")
    return page


def cube_picture(x: Array, wavelengths: Array | None, video: bool) -> Image.Image:
    """A cube in sRGB, or up to 16 frames of a video."""
    if not video:
        return srgb(x, wavelengths)
    frames, white = range(0, len(x), math.ceil(len(x) / 16)), white_level(x)
    return sheet([grey(x[k], white) for k in frames], [f"frame {k}" for k in frames])


def first_shot(values: Array) -> Array:
    return values if values.ndim == 2 else values[0]


def fit_picture(snapshot: "xarray.Dataset", result: "xarray.Dataset") -> Image.Image:
    """The snapshot beside what the cube leaves unexplained."""
    y, fit = first_shot(snapshot["y"].values), result.attrs["fit"]
    left_out = np.isnan(y)[..., None]
    shown = np.where(
        left_out,
        np.array([0, 120, 255], np.uint8),
        np.asarray(encode(y, white_level(y)))[..., None],
    )
    errors = {"residual": first_shot(result["residual"].values)}
    if "held_out_error" in fit:
        errors["held_out_error"] = _block_rms(first_shot(result["held_out_error"].values), 12)
    top = white_level(np.abs(np.stack(list(errors.values()))))
    labels = [
        f"{name.replace('_', ' ')}: {fit[name]:.2%} rms (white: {top:.2g})" for name in errors
    ]
    pictures = [Image.fromarray(shown), *(heat(error, top) for error in errors.values())]
    return sheet(pictures, ["snapshot (blue: left out)", *labels], len(pictures))


def _block_rms(sparse: Array, size: int) -> Array:
    """Scattered values, NaN elsewhere, as the rms of the block that each pixel lies in."""
    rows, cols = np.indices(sparse.shape) // size
    block, known = (rows * (cols.max() + 1) + cols).ravel(), np.isfinite(sparse).ravel()
    power = np.bincount(block, np.where(known, sparse.ravel(), 0).astype(np.float64) ** 2)
    return np.asarray(
        np.sqrt(power / np.bincount(block, known).clip(min=1))[block].reshape(sparse.shape)
    )
