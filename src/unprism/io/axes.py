"""Finds which axis of an array counts the bands, or asks."""

from unprism.data import Array
from unprism.errors import InputError, require

# Bands that are this many times fewer than a picture's shorter side cannot pass for its rows.
CLEARLY_FEWER, FEWER = 4, 2
# A picture's sides are usually within this ratio. Beyond it, the array may be a scanner's lines.
USUAL_ASPECT = 2


def as_three_axes(
    values: Array, declared: int | None, given: int | None
) -> tuple[Array, int | None]:
    """Without spare axes of length 1, and with the band axis that the user or the file names."""
    shape = values.shape
    if values.ndim == 2 and values.size:
        return values[None], 0
    if given is not None:
        require(
            -values.ndim <= given < values.ndim,
            f"its shape {shape} has no axis {given} to be the band axis",
        )
    spare = [axis for axis, size in enumerate(shape) if size == 1][: max(values.ndim - 3, 0)]
    kept = [axis for axis in range(values.ndim) if axis not in spare]
    require(len(kept) == 3 and values.size, f"its shape {shape} is no picture or cube")
    values = values.squeeze(tuple(spare))
    if given is None:
        return values, kept.index(declared) if declared in kept else None
    # The user may or may not have counted the spare axes. Where the two ways differ, one gives the
    # middle axis, which an array with a batch axis does not use for bands.
    in_file = given % len(shape)
    readings = [kept.index(in_file)] if in_file in kept else []
    readings += [given % 3] if -3 <= given < 3 else []
    require(readings, f"axis {given} of its shape {shape} cannot be the band axis")
    return values, next((axis for axis in readings if axis != 1), 1)


def likely_band_axis(
    shape: tuple[int, ...], band_counts: list[int], option: str, in_memory: bool
) -> int:
    """Last by convention, unless a count of wavelengths or the shape clearly says otherwise."""
    matching = {axis for axis in range(3) if shape[axis] in band_counts}
    if matching:
        return 2 if 2 in matching else min(matching)
    first, middle, last = shape
    short, long = sorted((middle, last))
    if last == 1 or first == 1:
        return 2 if last == 1 else 0
    if first >= short or (FEWER * first > short and middle != last):
        return 2
    # In memory, square pictures behind a short axis are what unprism itself returns.
    margin = FEWER if in_memory and middle == last else CLEARLY_FEWER
    if margin * first <= short and long <= USUAL_ASPECT * short:
        return 0
    raise InputError(
        f"its shape {shape} could be (row, col, band) or (band, row, col); "
        f"give {option} 2 or {option} 0"
    )
