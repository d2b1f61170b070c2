"""What the page needs to draw one cube: its values, packed finely enough, and their exposure."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from unprism.data import Array
from unprism.report import pictures
from unprism.report.packing import pack

Preview = dict[str, Any]
FORMAT = 2  # the first kept JPEGs and a sparse grid of spectra, and had no number
# Bounds on what packing adds to a pixel. The typical error is a third of the bound.
SHARE_OF_ERROR = 0.25  # of the pixel's error against the truth, or of its standard deviation
SHARE_OF_BRIGHTNESS = 0.005  # where there is no truth
SHARE_OF_MAP = 0.03  # for standard deviations and residuals, which need few digits
FINEST, COARSEST = 2e-4, 0.01  # of the white level
SHARE_OF_MEDIAN = 0.01  # a finer floor, for a dim scene with some very bright parts


def preview(
    x: Array,
    truth: Array | None,
    wavelengths: Array | None,
    video: bool,
    std: Array | None = None,
    residual: Array | None = None,
) -> Preview:
    """The exposure is the truth's where there is one, so that methods can be compared by eye."""
    reference = x if truth is None else truth
    white = pictures.white_level(reference)
    tolerance = _tolerance(x, truth, std, white)

    colour = None
    if not video and len(x) > 1:
        colour = {
            "weights": pictures.colour_weights(len(x), wavelengths).round(6).tolist(),
            "white": pictures.white_level(pictures.linear_rgb(reference, wavelengths)),
            "is_false": not pictures.spans_the_visible(wavelengths),
        }
    shown: Preview = {
        "format": FORMAT,
        "layout": {
            "shape": list(x.shape),
            "axis": list(range(len(x))) if wavelengths is None else wavelengths.tolist(),
            "unit": "nm" if wavelengths is not None else "frame" if video else "band",
        },
        "exposure": {"white": white, "colour": colour},
        "values": pack(x, tolerance),
    }
    if truth is not None:
        digest = hashlib.sha256(np.ascontiguousarray(truth, np.float32).data).hexdigest()
        shown["truth"] = pack(truth, tolerance) | {"digest": digest}
    if std is not None:
        top = pictures.white_level(std)
        fine_enough = np.maximum(SHARE_OF_MAP * _rms_over_bands(std), FINEST * top)
        shown["std"] = pack(std, fine_enough) | {"top": top}
    if residual is not None:
        first = pictures.first_shot(residual)[None]
        top = pictures.white_level(np.abs(first))
        shown["residual"] = pack(first, SHARE_OF_MAP * top) | {"top": top}
    return shown


def _tolerance(x: Array, truth: Array | None, std: Array | None, white: float) -> Array:
    """The rms error that packing may add to each pixel."""
    finest = FINEST * white
    if truth is None:
        brightness = _rms_over_bands(x)
        tolerance = SHARE_OF_BRIGHTNESS * brightness
        if brightness.any():
            finest = min(finest, SHARE_OF_MEDIAN * float(np.median(brightness[brightness > 0])))
    else:
        tolerance = SHARE_OF_ERROR * _rms_over_bands(a - b for a, b in zip(x, truth, strict=True))
    if std is not None:
        tolerance = np.minimum(tolerance, SHARE_OF_ERROR * _rms_over_bands(std))
    return tolerance.clip(finest, COARSEST * white)


def _rms_over_bands(bands: Iterable[Array]) -> Array:
    """Values that are not finite count as zero."""
    total, count = np.zeros(()), 0
    for band in bands:
        total = total + np.square(np.where(np.isfinite(band), band, 0), dtype=np.float64)
        count += 1
    return np.sqrt(total / count)
