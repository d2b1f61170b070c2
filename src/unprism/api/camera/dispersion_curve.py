"""Where each wavelength lands, from a few that were measured."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline

from unprism.data import Array
from unprism.errors import require
from unprism.limits import MAX_BANDS

# The powers of the wavelength that the curve may use, as the frames allow: Cauchy's formula for a
# prism, with a grating's linear term. The last needs a frame to spare, or it would follow noise.
POWERS = (0, -2, 1, -4)
# The share of the measured range by which bands may lie outside it.
FURTHEST_EXTRAPOLATION = 0.3
# Frames lie on a smooth curve to well under this many pixels, unless a wavelength is wrong.
WORST_FIT = 0.5
# Wavelengths are looked up in a table of this length.
TABLE = 2000


@dataclass(frozen=True, eq=False)
class DispersionCurve:
    lines: Array  # the wavelengths that were measured, rising
    coefficients: Array

    @classmethod
    def through(cls, lines: Array, positions: Array) -> "DispersionCurve":
        """Positions rise with the wavelength."""
        terms = len(POWERS) if len(lines) > len(POWERS) else min(len(lines), len(POWERS) - 1)
        powers = (lines[:, None] / lines.mean()) ** np.array(POWERS[:terms])
        curve = cls(lines, np.linalg.lstsq(powers, positions)[0])
        errors = np.abs(curve.position(lines) - positions)
        if errors.max() > WORST_FIT:
            warnings.warn(
                f"the frame at {lines[errors.argmax()]:g} nm lies {errors.max():.1f} px off a "
                "smooth dispersion; check the frames' wavelengths",
                stacklevel=2,
            )
        if len(lines) == 2:
            warnings.warn(
                "two frames cannot show how the dispersion curves, so a glass prism is assumed; "
                "add one near the middle",
                stacklevel=2,
            )
        return curve

    def position(self, wavelengths: Array) -> Array:
        powers = np.array(POWERS[: len(self.coefficients)])
        return (wavelengths[:, None] / self.lines.mean()) ** powers @ self.coefficients

    def require_covers(self, low: float, high: float) -> None:
        first, last = self.lines[[0, -1]]
        reach = FURTHEST_EXTRAPOLATION * (last - first)
        require(
            first - reach <= low and high <= last + reach,
            f"frames from {first:g} to {last:g} nm cannot place bands from {low:g} to {high:g} nm; "
            "add frames nearer to the ends",
        )
        require(
            (np.diff(self.position(np.linspace(low, high, TABLE))) > 0).all(),
            f"the frames give a dispersion that turns back between {low:g} and {high:g} nm; "
            "check their wavelengths",
        )

    def even_bands(self, low: float, high: float, step: float) -> tuple[Array, Array]:
        """The positions and wavelengths of bands at multiples of `step` that cover the range."""
        first, last = (round(float(at) / step) for at in self.position(np.array([low, high])))
        require(
            1 <= last - first < MAX_BANDS,
            f"a step of {step:g} px gives {last - first + 1} bands; it must give 2 to {MAX_BANDS}",
        )
        table, positions = np.linspace(low, high, TABLE), step * np.arange(first, last + 1.0)
        return positions, make_interp_spline(self.position(table), table, k=1)(positions).round(2)
