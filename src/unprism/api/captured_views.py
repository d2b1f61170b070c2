"""From the files of further shots and of a side camera to the views of a snapshot."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from unprism.api.camera.record import CAMERA
from unprism.api.capture import capture
from unprism.api.geometry import GeometryRequest
from unprism.api.lit_area import Crop, background, lit_area
from unprism.api.views import ALSO, SIDE, with_shots, with_side
from unprism.data import Array, Raster, optional_values
from unprism.errors import about, require
from unprism.io.curves import read_curves
from unprism.io.read import read, variables
from unprism.io.side_pictures import read_side
from unprism.limits import check_shot_count
from unprism.optics import Geometry
from unprism.parameters import build
from unprism.spectra import Curve

# A snapshot and its mask, which a stored snapshot may leave out.
Shot = tuple[Raster, Raster | None]
# A side camera's curves, or its response to the cube's bands as (channel, band).
Response = list[Curve] | Raster


@dataclass(frozen=True)
class FurtherViews:
    shots: tuple[Shot, ...] = ()
    side: Raster | None = None
    response: Response | None = None

    def __post_init__(self) -> None:
        check_shot_count(1 + len(self.shots))
        require(self.response is None or self.side, "--response needs a picture from --side")

    def added_to(
        self,
        snapshot: xarray.Dataset,
        mask: Raster | None,
        dark: Raster | None,
        saturation: float | None,
    ) -> xarray.Dataset:
        """`snapshot` was captured with the other three. All shots share its optics and crop."""
        require(
            not (self.shots and CAMERA in snapshot.attrs),
            "a camera file describes one mask; for several shots, give --mask in place of --camera",
        )
        request = GeometryRequest(**asdict(build(Geometry, snapshot.attrs["geometry"])))
        shots = []
        for raw, aperture in self.shots:
            own_dark = dark
            if mask and "crop" in snapshot.attrs and not raw.attrs:
                crop = Crop(**snapshot.attrs["crop"])
                raw, aperture = _cropped_alike(raw, aperture, crop, mask)
                own_dark = dark and replace(dark, values=crop.of(dark.values))
            ours, first = raw.values.shape[1:], snapshot["y"].shape[-2:]
            require(ours == first, f"{raw.name}: it is {ours}, but the first shot is {first}")
            shots.append((raw.name, capture(raw, aperture, request, own_dark, saturation)))
        snapshot = with_shots(snapshot, shots)
        if not self.side:
            return snapshot
        channels = len(self.side.values)
        response = _at_bands(self.response, channels, snapshot) if self.response else None
        return with_side(snapshot, self.side, response)


def read_views(
    source: Any,
    first: Raster,
    also: Sequence[tuple[Any, Any]],
    side: Any,
    response: Any,
    variable: str | None = None,
    mask_variable: str | None = None,
    mask_band_axis: int | None = None,
) -> FurtherViews:
    """Those that the snapshot `source`, read as `first`, holds itself, and those that are given."""
    check_shot_count(1 + len(also))
    stored = stored_views(source, first)
    shots = list(stored.shots)
    for shot, mask in also:
        number = len(shots) + 2
        raw = _named(read(shot, "snapshot", variable), shot, f"shot {number}")
        require(
            not raw.attrs.keys() & {ALSO, SIDE},
            f"{raw.name}: it holds several views; give it as the first snapshot",
        )
        aperture = None if mask is None else read(mask, "mask", mask_variable, mask_band_axis)
        shots.append((raw, aperture and _named(aperture, mask, f"mask {number}")))
    views = stored if side is None else FurtherViews(side=read_side(side))
    curves = views.response if response is None else _read_response(response)
    return FurtherViews(tuple(shots), views.side, curves)


def view_sources(also: Sequence[tuple[Any, Any]], side: Any, response: Any) -> list[Any]:
    require(
        isinstance(also, tuple | list)
        and all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in also),
        "also takes a list of pairs, each a snapshot and its mask",
    )
    return [*(source for pair in also for source in pair), side, response]


def stored_views(source: Any, first: Raster) -> FurtherViews:
    """The further views of the stored snapshot `source`, which was read as `first`."""
    if not first.attrs.keys() & {ALSO, SIDE}:
        return FurtherViews()
    found = variables(source)

    def loaded(name: str) -> Array:
        require(name in found, f"{first.name}: its array {name!r} is missing")
        return np.array(found[name].load(), np.float32)

    shots, side, response = [], None, None
    if records := first.attrs.get(ALSO):
        for y, mask, record in zip(loaded("also_y"), loaded("also_mask"), records, strict=True):
            attrs = first.attrs | {"noise_sigma": record.get("noise_sigma")}
            shots.append((Raster(y[None], record["name"], attrs=attrs, mask=mask), None))
    if record := first.attrs.get(SIDE):
        integer = np.dtype(np.uint8) if record["eight_bits"] else None
        side = Raster(loaded("side"), record["name"], integer=integer)
        if "side_response" in found:
            response = Raster(loaded("side_response"), f"the response in {first.name}")
    return FurtherViews(tuple(shots), side, response)


def _named(raster: Raster, source: Any, name: str) -> Raster:
    return raster if isinstance(source, str | os.PathLike | Raster) else replace(raster, name=name)


def _cropped_alike(raw: Raster, mask: Raster | None, crop: Crop, first_mask: Raster) -> Shot:
    """Full frames, cut as the first shot's were. Crops of their own could be a pixel apart."""
    sensor = first_mask.values.shape
    if raw.values.shape[1:] == sensor[1:]:
        raw = replace(raw, values=crop.of(raw.values))
    if mask and mask.values.shape == sensor:
        area = lit_area(np.nan_to_num(first_mask.values[0], posinf=0, neginf=0))
        level = background(np.nan_to_num(mask.values[0], posinf=0, neginf=0), area)
        mask = replace(mask, values=area.of(mask.values) - level)
    return raw, mask


def _read_response(source: Any) -> Response:
    """From a file of curves, or from an array that is (band, channel)."""
    if isinstance(source, str | os.PathLike):
        return read_curves(Path(source))
    values = np.asarray(source)
    require(
        values.dtype.kind in "uif" and values.ndim in (1, 2),
        "the response must be a file, or numbers with a row for each band",
    )
    return Raster(np.atleast_2d(values.T), "the response")


def _at_bands(response: Response, channels: int, snapshot: xarray.Dataset) -> Array:
    """(channel, band)."""
    bands, wavelengths = snapshot.sizes["band"], optional_values(snapshot, "wavelength")
    with about(response.name if isinstance(response, Raster) else response[0].name):
        if isinstance(response, Raster):
            values = response.values
            require(values.shape[1] == bands, f"it needs a row for each of the {bands} bands")
        else:
            require(wavelengths is not None, "to use its curves, give the bands' --wavelengths")
            assert wavelengths is not None
            values = np.stack(
                [np.interp(wavelengths, c.wavelengths, c.values, left=0, right=0) for c in response]
            )
        require(
            len(values) == channels,
            f"it needs a curve for each of the side picture's {channels} channels, "
            f"and has {len(values)}",
        )
        require(
            np.isfinite(values).all() and (values.sum(1) > 0).all(),
            "each curve must be finite, and above zero somewhere among the bands' wavelengths",
        )
    return values.astype(np.float32)
