"""A cube in few enough bytes for a page, with a bound on the error of every pixel's spectrum.

Spectra are turned onto their principal axes. Each coefficient is rounded to a step that is the
pixel's own, predicted from its neighbours, and deflated. `templates/scripts/cube.js` undoes this.
"""

import base64
import math
import zlib
from typing import Any

import numpy as np

from unprism.data import Array

Packed = dict[str, Any]
MOST_STEPS = 2**28  # so that the sum of two coefficients fits JavaScript's 32-bit arithmetic


def pack(values: Array, tolerance: Array | float) -> Packed:
    """`tolerance` bounds each pixel's rms error over the bands. Values that are not finite
    become missing.
    """
    bands, rows, cols = values.shape
    coefficients = np.array(values, np.float32, order="C")  # the only copy; all else is in place
    missing = _zero_the_missing(coefficients)
    basis, peak = _turn_onto_principal_axes(coefficients)

    # Rounding moves each coefficient by at most half a step, and the basis is orthonormal.
    widest_steps = np.broadcast_to(2 * tolerance / peak, (rows, cols))
    unit = max(float(widest_steps.min()), math.sqrt(bands) / MOST_STEPS)
    exponents = np.log2(np.clip(widest_steps / unit, 1, MOST_STEPS)).astype(np.int32)
    steps = np.ldexp(unit, exponents).astype(np.float32)

    planes, kept = [_byte_planes(exponents, np.zeros_like(exponents))], []
    for index, plane in enumerate(coefficients):
        counts = np.rint(plane / steps)
        plane -= counts * steps  # from here on, `coefficients` holds the errors
        if counts.any():
            planes.append(_byte_planes(counts.astype(np.int32), exponents))
            kept.append(index)

    return {
        "shape": values.shape,
        "unit": unit * peak,
        "basis": _deflated([basis[:, kept].astype("<f4")]),
        "bytes_per_value": [len(plane) for plane in planes],
        "planes": _deflated(planes),
        "missing": missing,
        "error": _error_sizes(basis, coefficients, peak),
    }


def _zero_the_missing(values: Array) -> str | None:
    """Returns where they were, one bit a value."""
    missing = ~np.isfinite(values)
    values[missing] = 0
    return _deflated([np.packbits(missing)]) if missing.any() else None


def _turn_onto_principal_axes(values: Array) -> tuple[Array, float]:
    """Returns the (band, axis) basis, and the peak by which the values were first divided."""
    peak = float(max(values.max(), -values.min())) or 1.0
    values /= peak
    spectra = values.reshape(len(values), -1)
    basis = np.linalg.eigh((spectra @ spectra.T).astype(np.float64))[1].astype(np.float32)
    for block in _blocks(spectra):
        block[:] = basis.T @ block
    return basis, peak


def _blocks(spectra: Array) -> list[Array]:
    """Views of a few pixels each, since a product with all would take one more cube's memory."""
    return np.array_split(spectra, 16, axis=1)


def _byte_planes(counts: Array, exponents: Array) -> Array:
    """What the pixels above and to the left do not predict, as (byte, pixel), low bytes first."""
    known = np.pad(counts << exponents, ((1, 0), (1, 0)))
    predicted = (known[1:, :-1] + known[:-1, 1:] + (1 << exponents)) >> (exponents + 1)
    surprise = counts - predicted
    unsigned = ((surprise << 1) ^ (surprise >> 31)).astype("<u4")  # 0, -1, 1... become 0, 1, 2...
    used = max(1, math.ceil(int(unsigned.max()).bit_length() / 8))
    return np.ascontiguousarray(unsigned.view(np.uint8).reshape(-1, 4).T[:used])


def _error_sizes(basis: Array, errors: Array, peak: float) -> dict[str, float]:
    errors = errors.reshape(len(errors), -1)
    mean_square = np.mean([np.mean(plane**2) for plane in errors])
    largest = max(np.abs(basis @ block).max(initial=0) for block in _blocks(errors))
    return {"rms": math.sqrt(mean_square) * peak, "largest": float(largest) * peak}


def _deflated(arrays: list[Array]) -> str:
    # Prediction errors hold runs but no repeated strings; looking for none is quicker and smaller.
    deflate = zlib.compressobj(strategy=zlib.Z_RLE)
    parts = [deflate.compress(array.tobytes()) for array in arrays]
    return base64.b64encode(b"".join([*parts, deflate.flush()])).decode()
