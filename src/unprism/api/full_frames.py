"""Crops a mask's photograph that is as large as its snapshot, and the snapshot to match."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from unprism.api.geometry import GeometryRequest
from unprism.api.lit_area import Crop, background, lit_area
from unprism.data import Array, Raster
from unprism.errors import MismatchError, about, require
from unprism.optics import Geometry

# A tilt or a move puts the pattern up to this many lines off; lines further off show only chance.
NEAR_LINES, FAR_LINES = 3, 14
# A band is lit if its match is this many times chance, and this share of the best band's.
CLEAR_MATCH, FAINTEST_BAND = 5.0, 0.02
# Less is enough beside a lit band, since a spectrum fades towards its ends.
LIKELY_MATCH = 3.0
# The level of chance is a mean over this many pixels, or it would itself be too chancy.
CHANCE_PIXELS = 31
# Bright objects would drown faint bands, so each square of this side gets the same contrast, unless
# it has under this share of the mean.
CONTRAST_PIXELS, LEAST_CONTRAST = 15, 0.01
# Hot pixels must not outweigh the pattern.
BRIGHTEST_QUANTILE = 0.998


@dataclass(frozen=True, eq=False)
class Cropping:
    """What remains of the snapshot, the mask that goes with that, and how the bands lie there."""

    crop: Crop
    mask: Raster
    request: GeometryRequest

    def of(self, pictures: Raster) -> Raster:
        return replace(pictures, values=self.crop.of(pictures.values))


def find_cropping(
    snapshot: Raster,
    mask: Raster | None,
    request: GeometryRequest,
    dark: Raster | None,
    wavelengths: Array | None,
) -> Cropping | None:
    """None unless the mask is one picture of the snapshot's size, with a dark border."""
    geometry, size = request.over(Geometry()), snapshot.values.shape[1:]
    if not mask or snapshot.attrs or geometry.system != "cassi" or mask.values.shape != (1, *size):
        return None
    photograph = np.nan_to_num(mask.values[0], posinf=0, neginf=0)
    area = lit_area(photograph) if min(size) > 1 else Crop(0, 0, *size)
    if area.shape == size:
        return None
    y = snapshot.values.mean(0)
    if dark:
        require(
            dark.values.shape[1:] == size,
            f"{snapshot.name}: the dark frame {dark.name} is {dark.values.shape[1:]}, not {size}",
        )
        y = y - dark.values.mean(0)
    level = background(photograph, area)
    pattern = area.of(photograph) - level

    axes = [geometry.axis] if request.direction else [-1, -2]
    profiles = {axis: _matches(y, pattern, area, axis) for axis in axes}
    axis = max(profiles, key=lambda axis: np.count_nonzero(profiles[axis]))
    if axis != geometry.axis:
        request = replace(request, direction="down")
    bands = len(geometry.offsets) if geometry.offsets else geometry.bands
    if wavelengths is not None:
        bands = bands or len(wavelengths)
    with about(f"{snapshot.name} with {mask.name}"):
        start, bands = _band_range(profiles[axis], request.over(Geometry()), bands)
        along = range(start, start + area.shape[axis] + geometry.spread(bands))
        require(along.stop <= size[axis], f"the light of {bands} bands would run off the sensor")
    crop = Crop.spanning(along, area.span(-3 - axis), axis)
    return Cropping(crop, replace(mask, values=area.of(mask.values) - level), request)


def _matches(y: Array, pattern: Array, area: Crop, axis: int) -> Array:
    """How strongly the pattern shows from each pixel along the axis; 0 where it may be chance."""
    from scipy.ndimage import binary_propagation, uniform_filter, uniform_filter1d
    from scipy.signal import correlate

    def detail(picture: Array) -> Array:
        """Across the dispersion only, since continuous light leaves none along it."""
        lines = np.nan_to_num(np.moveaxis(picture, axis, -1), posinf=0, neginf=0)
        lines = lines - uniform_filter1d(lines, 5, axis=0)
        limit = np.quantile(np.abs(lines), BRIGHTEST_QUANTILE)
        return lines.clip(-limit, limit)

    across = area.span(-3 - axis)
    inside = detail(y.take(across, -3 - axis))
    contrast = uniform_filter(inside**2, CONTRAST_PIXELS).clip(min=0)
    inside = inside / np.sqrt(contrast + LEAST_CONTRAST * contrast.mean() + 1e-30)
    padded = np.pad(inside, ((FAR_LINES, FAR_LINES), (0, 0)))
    template = detail(pattern)
    # The mask's long edges would match the snapshot's at every move.
    template[: NEAR_LINES + 1] = template[-NEAR_LINES - 1 :] = 0
    by_line = correlate(padded, template, "valid", "fft")
    distance = np.abs(np.arange(-FAR_LINES, FAR_LINES + 1))
    power = uniform_filter1d((by_line[distance > 2 * NEAR_LINES] ** 2).mean(0), CHANCE_PIXELS)
    chance, match = np.sqrt(power.clip(min=0)), by_line[distance <= NEAR_LINES].max(0)
    chance = chance.clip(min=FAINTEST_BAND * match.max() / CLEAR_MATCH)
    is_clear = binary_propagation(match > CLEAR_MATCH * chance, mask=match > LIKELY_MATCH * chance)
    return np.where(is_clear, match, 0)


def _band_range(matches: Array, geometry: Geometry, bands: int | None) -> tuple[int, int]:
    """The pixel at which the nearest band begins, and the number of bands."""
    lit = np.flatnonzero(matches)
    if len(lit) < 2:
        raise MismatchError(
            "the mask is as large as the snapshot, and its pattern does not show there; "
            "check --direction, or crop both by hand"
        )
    shown = int((lit[-1] - lit[0]) / geometry.step) + 1
    if bands and geometry.spread(bands) > lit[-1] - lit[0] + geometry.step:
        warnings.warn(
            f"only about {shown} of the {bands} bands are lit, and they are taken for the middle "
            "ones; `unprism calibrate` places the bands for certain",
            stacklevel=2,
        )
    count = bands or shown
    offsets = np.array(geometry.band_offsets(count))
    centred = (lit[0] + lit[-1] - offsets.max()) / 2
    starts = sorted(
        range(max(len(matches) - geometry.spread(count), 1)), key=lambda s: abs(s - centred)
    )
    places = np.arange(len(matches))
    light = np.array([np.interp(start + offsets, places, matches).sum() for start in starts])
    return starts[int(np.argmax(light >= (1 - FAINTEST_BAND / count) * light.max()))], count
