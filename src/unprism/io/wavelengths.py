"""Wavelengths in nm, from a file's own record or from a list that the user gives."""

import os
import re
from typing import Any

import numpy as np

from unprism.data import Array
from unprism.errors import about, require
from unprism.io.lists import counts_bands, list_text, read_numbers

WAVELENGTH_NAMES = r"(wave_?lengths?|wvls?|wls?|lambdas?)(_(?P<unit>nm|um))?"
# Each unit's spellings, in lower case, and its length in nm. ENVI headers may have lost their µ.
LENGTHS = {
    r"nm|nano ?met(er|re)s?": 1.0,
    r"[uµμ\ufffd]m|micro ?met(er|re)s?|microns?": 1e3,
    r"mm|milli ?met(er|re)s?": 1e6,
    r"cm|centi ?met(er|re)s?": 1e7,
    r"m|met(er|re)s?": 1e9,
    r"[aå]|[aå]ngstr(o|ö|oe)ms?": 0.1,
}
# Units that fall as the wavelength rises, and the wavelength in nm at which each is 1.
FREQUENCIES = {
    r"wave ?numbers?|cm\^?-1|1/cm|cm⁻¹": 1e7,
    r"thz": 299_792.458,
    r"ghz": 299_792.458e3,
    r"mhz": 299_792.458e6,
    r"ev": 1239.841984,
}
# Without a unit: light is never under 30 nm, nor under 0.001 µm.
BELOW_NANOMETRES, BELOW_MICROMETRES = 30, 1e-3
# Under a unit that is not listed here, values count only if they land in a usual camera's range.
OPTICAL_NM = (200, 2600)
# A list's heading decides only for units that the values cannot show.
HEADING_UNITS = r"(?<!\w)(å|[aå]ngstr(?:o|ö|oe)ms?|wave ?numbers?|cm\^?-1|1/cm|cm⁻¹|thz)(?!\w)"


def read_wavelengths(source: Any) -> Array:
    """Wavelengths in nm, from anything that `read_numbers` takes."""
    numbers, units = read_numbers(source), ""
    is_text = isinstance(source, str | os.PathLike)
    with about(source if is_text else "wavelengths"):
        text = list_text(source).lower() if is_text else ""
        if (named := re.search(HEADING_UNITS, text)) and not re.search(r"(?<![a-z])nm\b", text):
            units = named[1]
        require(not _are_band_numbers(numbers), "these are band numbers, not wavelengths")
        require(numbers.min() > 0, "wavelengths must be positive")
        steps = np.diff(numbers)
        require((steps > 0).all() or (steps < 0).all(), "wavelengths must rise or fall throughout")
    return in_nanometres(numbers, units)


def stored_wavelengths(listed: Any, units: str = "") -> Array | None:
    """A file's own list in nm; None if it holds band numbers or placeholders."""
    values = np.ravel(listed)
    if values.dtype.kind not in "uif" or not values.size or np.ma.is_masked(values):
        return None
    if values.dtype == np.float32:  # 0.45 is meant, not 0.449999988
        values = values.astype(str)
    values = np.asarray(values).astype(np.float64)
    if not (np.isfinite(values) & (values > 0)).all() or units.strip().lower() == "index":
        return None
    # Some programs write "nm" whatever the list holds.
    if _are_band_numbers(values) and _factor(LENGTHS | FREQUENCIES, units) in (None, 1):
        return None
    nanometres = in_nanometres(values, units)
    strange_unit = units.strip().lower() not in ("", "unknown") and not is_spectral_unit(units)
    plausible = OPTICAL_NM[0] <= nanometres.min() and nanometres.max() <= OPTICAL_NM[1]
    return None if strange_unit and not plausible else nanometres


def in_nanometres(values: Array, units: str = "") -> Array:
    """Without a known unit, the values' size tells nanometres from micrometres and metres."""
    if at_one := _factor(FREQUENCIES, units):
        return np.round(at_one / values, 6)
    top = values.max()
    by_size = 1e9 if top < BELOW_MICROMETRES else 1e3 if top < BELOW_NANOMETRES else 1
    length = _factor(LENGTHS, units) or by_size
    return values if length == 1 else np.round(values * length, 6)


def is_spectral_unit(units: str) -> bool:
    return _factor(LENGTHS | FREQUENCIES, units) is not None


def _factor(table: dict[str, float], units: str) -> float | None:
    spelt = units.strip().lower()
    return next((factor for names, factor in table.items() if re.fullmatch(names, spelt)), None)


def _are_band_numbers(values: Array) -> bool:
    """0, 1, 2... or 1, 2, 3..., either way round, or a short stretch of such a count."""
    rising = np.sort(values)
    small = len(values) > 1 and rising[0] < BELOW_NANOMETRES and rising[0].is_integer()
    return counts_bands(rising) or bool(small and (np.diff(rising) == 1).all())
