"""The small pictures and spectra of one run that the HTML report embeds."""

import base64
import io
import math
from typing import Any

import numpy as np
from PIL import Image

from unprism.data import Array
from unprism.report import pictures

PICTURE_SIDE, BAND_SIDE, MOST_BANDS, SPECTRUM_GRID = 256, 112, 32, 20
ERROR_TOP = 0.1
LEVELS = 16000  # spectra are 16-bit integers, with room for twice the peak


def preview(
    x: Array, truth: Array | None, wavelengths: Array | None, video: bool
) -> dict[str, Any]:
    """Both cubes get the truth's exposure, so that they can be compared by eye."""
    reference = x if truth is None else truth
    bands = np.arange(0, len(x), math.ceil(len(x) / MOST_BANDS))
    rows, cols = (
        np.unique((np.arange(SPECTRUM_GRID) + 0.5) * n // SPECTRUM_GRID).astype(int)
        for n in x.shape[1:]
    )
    top = max(float(np.abs(reference).max()), 1e-30)

    def colour(cube: Array) -> Array:
        return cube[len(cube) // 2] if video else pictures.linear_rgb(cube, wavelengths)

    white, band_white = pictures.white_level(colour(reference)), pictures.white_level(reference)
    draw = pictures.grey if video else pictures.encode

    def views(cube: Array) -> dict[str, str]:
        strip = np.concatenate(
            [np.asarray(_shrunk(draw(cube[k], band_white), BAND_SIDE)) for k in bands]
        )
        spectra = np.rint((cube[np.ix_(bands, rows, cols)] / top).clip(-2, 2) * LEVELS).astype(
            "<i2"
        )
        return {
            "colour": _address(_shrunk(draw(colour(cube), white), PICTURE_SIDE), 88),
            "bands": _address(Image.fromarray(strip), 80),
            "spectra": base64.b64encode(spectra.tobytes()).decode(),
        }

    own = views(x)
    if truth is not None:
        error = np.sqrt(
            sum((a.clip(0, 1) - b) ** 2 for a, b in zip(x, truth, strict=True)) / len(x)
        )
        own["error"] = _address(_shrunk(pictures.heat(error, ERROR_TOP), PICTURE_SIDE), 75)
    layout = {
        "shape": x.shape[1:],
        "axis": (bands if wavelengths is None else wavelengths[bands]).tolist(),
        "unit": "nm" if wavelengths is not None else "frame" if video else "band",
        "rows": rows.tolist(),
        "cols": cols.tolist(),
        "step": top / LEVELS,
    }
    return {"result": own | layout, "truth": None if truth is None else views(truth) | layout}


def _shrunk(picture: Image.Image, side: int) -> Image.Image:
    picture.thumbnail((side, side))
    return picture


def _address(picture: Image.Image, quality: int) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
