"""Calibrates a camera from pictures of its mask at a few wavelengths."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.polynomial import Polynomial
from scipy.interpolate import PchipInterpolator

from unprism.api.camera.dispersion_curve import DispersionCurve
from unprism.api.camera.file import Camera
from unprism.api.camera.record import CameraRecord
from unprism.api.camera.registration import MaskPicture, register
from unprism.api.capture import FAINT_TRACE
from unprism.api.geometry import DIRECTIONS
from unprism.api.lit_area import Crop
from unprism.calibration.photograph import photographed_blur
from unprism.data import Array, Raster
from unprism.errors import about, require
from unprism.optics import Geometry
from unprism.optics.bench import deblurred, sigma_of

# A tilt or a blur under these costs next to nothing, while modelling it slows every solve. The
# first is the drift over all bands in pixels, and the second a variance.
SMALLEST_DRIFT, SMALLEST_BLUR = 0.05, 0.06
# One part in this many at each side may be the dark wedge beside a turned mask.
RIM = 12
# Frames that lie closer than this many pixels cannot be of different wavelengths.
LEAST_SPREAD = 1.0
# A frame is clipped if this share of its bright pixels has the largest count. One with fewer
# levels than the second was drawn, not photographed.
CLIPPED_SHARE, FEWEST_LEVELS = 0.01, 32


@dataclass(frozen=True, eq=False)
class Frame:
    values: Array  # (row, col)
    wavelength: float
    name: str


@dataclass(frozen=True)
class Bands:
    """At the given `wavelengths`, or else `step` pixels apart over a `span` in nm."""

    step: float | None = None
    span: tuple[float, ...] | None = None
    wavelengths: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        require(
            not (self.wavelengths and (self.step or self.span)),
            "wavelengths place each band, so leave out step and span",
        )
        require(not self.span or len(self.span) == 2, "span needs two wavelengths")
        require(not self.wavelengths or len(self.wavelengths) > 1, "give two or more wavelengths")


def labelled_frames(sources: Sequence[Raster], lines: Array | None) -> list[Frame]:
    """By rising wavelength. With one wavelength for each source, a stack is repeated exposures."""
    pictures = sum(len(source.values) for source in sources)
    if lines is None:
        listed = [_own_wavelengths(source) for source in sources]
    elif len(lines) == len(sources):
        listed = list(lines[:, None])
    else:
        require(len(lines) == pictures, f"there are {len(lines)} lines for {pictures} frames")
        listed = np.split(lines, np.cumsum([len(source.values) for source in sources])[:-1])
    frames = []
    for source, wavelengths in zip(sources, listed, strict=True):
        _warn_if_clipped(source)
        stack = source.values if len(wavelengths) > 1 else source.values.mean(0, keepdims=True)
        for values, wavelength in zip(stack, wavelengths.tolist(), strict=True):
            frames.append(Frame(values, wavelength, f"{source.name} ({wavelength:g} nm)"))
    distinct = {frame.wavelength for frame in frames}
    require(len(distinct) > 1, "give frames at two or more wavelengths, or snapshots and --mask")
    require(len(distinct) == len(frames), "two frames have the same wavelength; stack them")
    require(min(distinct) > 0, "wavelengths must be positive")
    return sorted(frames, key=lambda frame: frame.wavelength)


def _own_wavelengths(source: Raster) -> Array:
    if source.wavelengths is not None:
        return source.wavelengths
    named = re.search(r"(\d+(?:\.\d+)?)[ _]?nm", Path(source.name).name.lower())
    require(
        named,
        f"{source.name}: its wavelength is unknown; give --lines, or name it as in 532nm.tif. "
        "For snapshots of scenes, give --mask",
    )
    assert named
    return np.array([float(named[1])])


def _warn_if_clipped(source: Raster) -> None:
    values = source.values[source.values > np.nanmax(source.values) / 2]
    if source.integer is None or len(np.unique(values)) < FEWEST_LEVELS:
        return
    if (values == values.max()).mean() > CLIPPED_SHARE:
        warnings.warn(f"{source.name} is saturated, which flattens the mask", stacklevel=2)


def camera_from_frames(frames: Sequence[Frame], dark: Raster | None, bands: Bands) -> Camera:
    """The sharpest frame becomes the mask: averaging moved frames would lose its fine detail."""
    sensor = frames[0].values.shape
    level = None if dark is None else dark.values.mean(0)
    pictures = _mask_pictures(frames, dark)
    middle = len(frames) // 2
    found = np.zeros((len(frames), 3))
    for index, frame in enumerate(frames):
        with about(f"{frame.name} and {frames[middle].name}"):
            if index != middle:
                found[index] = register(pictures[index], pictures[middle])
    sharpest = int(found[:, 2].argmin())
    moves, defocus = found[:, :2] - found[sharpest, :2], found[:, 2] - found[sharpest, 2]

    travel = moves[-1] - moves[0]
    axis = -1 if abs(travel[-1]) >= abs(travel[-2]) else -2
    sign = math.copysign(1, travel[axis])
    along, across = sign * moves[:, axis], moves[:, -3 - axis]
    _require_in_order(frames, along)
    curve = DispersionCurve.through(np.array([frame.wavelength for frame in frames]), along)
    positions, wavelengths = _placed(bands, curve)

    photograph = torch.from_numpy(pictures[sharpest].values[None])
    photograph = photograph / photograph.max()
    rows, cols = (slice(side // RIM, -(side // RIM)) for side in photograph.shape[1:])
    blur = photographed_blur(photograph[:, rows, cols])
    mask = deblurred(photograph, sigma_of(blur)) if blur else photograph
    drift = Polynomial.fit(along, across, 1)(positions)
    drift *= np.abs(drift).max() >= SMALLEST_DRIFT
    variances = blur + PchipInterpolator(along, defocus)(positions.clip(along[0], along[-1]))
    variances *= variances.max() >= SMALLEST_BLUR

    area = pictures[sharpest].area
    crop = _detector(area, sign * positions, axis, sensor)
    origin = area.span(axis).start - crop.span(axis).start
    record = CameraRecord(
        offsets=tuple((origin + sign * positions).round(4).tolist()),
        lateral=tuple((drift.round(4) + 0.0).tolist()),
        blur=tuple(round(sigma_of(variance), 3) for variance in variances.tolist()),
        continuous=1.0,
        blur_includes_drift=True,
    )
    geometry = Geometry(
        step=bands.step or Geometry.step,
        direction=DIRECTIONS[axis, sign > 0],
        offsets=tuple((positions - positions[0]).round(4).tolist()) if bands.wavelengths else None,
        bands=len(positions),
    )
    rising = np.argsort(positions)
    line = Polynomial.fit(positions[rising], rising, 1)
    between = np.interp(along, positions[rising], rising, np.nan, np.nan)
    measured = {
        "band": np.where(np.isnan(between), line(along), between).tolist(),
        "offset": (origin + sign * along).tolist(),
        "lateral": across.tolist(),
        "blur": [sigma_of(blur + variance) for variance in defocus.tolist()],
    }
    camera = Camera(
        mask=mask.numpy(),
        geometry=geometry,
        record=replace(record, bench=_summary(record)),
        sensor=(sensor[0], sensor[1]),
        crop=crop,
        unusable=np.zeros(crop.shape, bool),
        wavelengths=wavelengths,
        dark=None if level is None else crop.of(level),
        measured={"frames": measured},
    )
    return replace(camera, unusable=_unusable(camera, pictures[sharpest]))


def _mask_pictures(frames: Sequence[Frame], dark: Raster | None) -> list[MaskPicture]:
    sizes = {frame.name: frame.values.shape for frame in frames}
    sizes |= {dark.name: dark.values.shape[1:]} if dark else {}
    for name, size in sizes.items():
        first = frames[0].values.shape
        require(size == first, f"{name}: it is {size}, but {frames[0].name} is {first}")
    level, pictures = dark.values.mean(0) if dark else 0, []
    for frame in frames:
        with about(frame.name):
            pictures.append(MaskPicture.within(frame.values - level))
    return pictures


def _require_in_order(frames: Sequence[Frame], along: Array) -> None:
    require(
        along[-1] - along[0] >= LEAST_SPREAD,
        f"{frames[0].name} and {frames[-1].name} show the mask in the same place; "
        "take the frames through the prism",
    )
    for before, after, move in zip(frames, frames[1:], np.diff(along), strict=False):
        require(
            move > 0,
            f"from {before.name} to {after.name} the mask moves against the dispersion; "
            "are the wavelengths in the order of the frames?",
        )


def _placed(bands: Bands, curve: DispersionCurve) -> tuple[Array, Array]:
    """Each band's position along the dispersion, and its wavelength."""
    limits = bands.wavelengths or bands.span or curve.lines.tolist()
    curve.require_covers(min(limits), max(limits))
    if bands.wavelengths:
        wavelengths = np.sort(bands.wavelengths)
        return curve.position(wavelengths), wavelengths
    return curve.even_bands(min(limits), max(limits), Geometry(step=bands.step or 2).step)


def _detector(area: Crop, moves: Array, axis: int, sensor: tuple[int, ...]) -> Crop:
    """The pixels that get light from the mask's area, and none from a mask beyond the sensor."""
    span, low, high = area.span(axis), math.floor(moves.min()), math.ceil(moves.max())
    start = span.start + (low if span.start else high)
    stop = span.stop + (high if span.stop < sensor[axis] else low)
    along = range(max(start, 0), min(stop, sensor[axis]))
    require(len(along) > high - low, "the sensor is too short to show the mask in every band")
    return Crop.spanning(along, area.span(-3 - axis), axis)


def _unusable(camera: Camera, picture: MaskPicture) -> Array:
    """Behind the picture's hot pixels, and where a tilt brings light from beyond the sensor."""
    hot = camera.operator.with_mask(torch.from_numpy(picture.hot[None]).float())
    unusable = (hot.flat_field() > FAINT_TRACE).numpy()
    across, lateral = -3 - camera.geometry.axis, camera.record.lateral
    lines, span = np.moveaxis(unusable, across, 0), picture.area.span(across)
    if span.start == 0:
        lines[: math.ceil(max(*lateral, 0))] = True
    if span.stop == camera.sensor[across]:
        lines[len(lines) + math.floor(min(*lateral, 0)) :] = True
    return unusable


def _summary(record: CameraRecord) -> dict[str, float]:
    """Under the names that a solve gives its findings."""
    spread, middle = abs(record.offsets[-1] - record.offsets[0]), len(record.offsets) // 2
    found = {"step_px": spread / (len(record.offsets) - 1)}
    if any(record.lateral):
        found["tilt_deg"] = math.degrees(math.atan2(record.lateral[-1] - record.lateral[0], spread))
    if any(record.blur):
        for name, band in ("first", 0), ("middle", middle), ("last", -1):
            found[f"blur_{name}_band_px"] = record.blur[band]
    return found
