"""Further views of a snapshot's scene, in its data set: more shots, and a side camera's picture."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import xarray

from unprism.api.camera.record import recorded_camera
from unprism.data import Array, Raster, optional_values
from unprism.errors import about, require
from unprism.optics import Geometry, Measurement, SidePicture
from unprism.parameters import build
from unprism.solvers import Result

ALSO, SIDE = "also", "side"
VIEW_ARRAYS = ("also_y", "also_mask", "side", "side_response")


def with_shots(
    snapshot: xarray.Dataset, shots: Sequence[tuple[str, xarray.Dataset]]
) -> xarray.Dataset:
    """With these further shots of its scene, each under its name."""
    if not shots:
        return snapshot
    require(
        snapshot["y"].ndim == 2,
        "a stack of video snapshots cannot have more shots; solve them one at a time",
    )
    records = []
    for name, shot in shots:
        with about(name):
            for own, words in (("y", "it"), ("mask", "its mask")):
                ours, first = shot[own].shape, snapshot[own].shape
                require(ours == first, f"{words} is {ours}, but the first shot's is {first}")
            require(
                np.array_equal(shot["offset"], snapshot["offset"]),
                "its bands land elsewhere than the first shot's; all shots need the same optics",
            )
        own_attrs = {key: shot.attrs.get(key) for key in ("noise_sigma", "left_out")}
        records.append({"name": name} | {k: v for k, v in own_attrs.items() if v is not None})
    arrays = {
        f"also_{own}": ((ALSO, *snapshot[own].dims), np.stack([shot[own] for _, shot in shots]))
        for own in ("y", "mask")
    }
    return snapshot.assign(arrays).assign_attrs({ALSO: records})


def with_side(snapshot: xarray.Dataset, picture: Raster, response: Array | None) -> xarray.Dataset:
    """With this side picture, and its camera's (channel, band) response if that is known."""
    require(
        not build(Geometry, snapshot.attrs["geometry"]).is_video,
        "a side picture needs a spectral camera, not --optics video",
    )
    arrays: dict[str, Any] = {"side": (("channel", "side_row", "side_col"), picture.values)}
    if response is not None:
        arrays["side_response"] = ("channel", "band"), response
    record = {"name": picture.name, "eight_bits": bool(picture.integer == np.uint8)}
    return snapshot.assign(arrays).assign_attrs({SIDE: record})


def measured_arrays(snapshot: xarray.Dataset) -> list[Array]:
    """All that a solve reads of the snapshot's arrays."""
    names = ("y", "mask", "offset", *VIEW_ARRAYS)
    return [snapshot[name].values for name in names if name in snapshot]


def with_further_views(measurement: Measurement, snapshot: xarray.Dataset) -> Measurement:
    """The measurement of a snapshot's first shot, with the other views that it holds."""
    (first,), shots, side = measurement.views, [], None
    for index, record in enumerate(snapshot.attrs.get(ALSO, ())):
        y, mask = (torch.tensor(snapshot[name].values[index]) for name in ("also_y", "also_mask"))
        operator = first.operator.with_mask(mask.view(-1, *mask.shape[-2:]))
        # A study withholds the noise of all shots by withholding the first one's.
        sigma = None if first.sigma is None else record.get("noise_sigma")
        shots.append(replace(first, y=y, operator=operator, sigma=sigma, name=record["name"]))
    if record := snapshot.attrs.get(SIDE):
        listed = optional_values(snapshot, "side_response")
        response = None if listed is None else torch.tensor(_for_lit_bands(listed, snapshot))
        values = torch.tensor(snapshot["side"].values)
        side = SidePicture(values, response, record["eight_bits"], record["name"])
    return replace(measurement, views=(first, *shots), side=side)


def _for_lit_bands(response: Array, snapshot: xarray.Dataset) -> Array:
    """A camera file has bands of its own. Those beyond the cube's take the nearest's response."""
    camera = recorded_camera(snapshot.attrs)
    if not camera:
        return response
    return response.take(camera.first_band + np.arange(len(camera.offsets)), 1, mode="clip")


def view_findings(snapshot: xarray.Dataset, result: Result) -> dict[str, Any]:
    """What the solve found of each further view, as attributes of the cube."""
    findings: dict[str, Any] = {}
    if records := snapshot.attrs.get(ALSO):
        findings[ALSO] = [
            {
                "name": record["name"],
                "exposure": fit.exposure,
                "left_out": record.get("left_out", {}) | {"hot": fit.hot_count},
                "fit": fit.figures(),
                "alignment": fit.alignment,
                "bench": fit.bench,
            }
            for record, fit in zip(records, result.fits[1:], strict=True)
        ]
    if result.side:
        response = result.side.response.numpy()
        if camera := recorded_camera(snapshot.attrs):
            # It then applies to reflectance, as the cube is.
            white = np.array(camera.response or 1.0)
            lit = (response * white).T[:, :, None]
            bands_only = replace(camera, response=None, flat_field=None)
            response = bands_only.as_cube(lit, snapshot.sizes["band"])[:, :, 0].T
        name = snapshot.attrs[SIDE]["name"]
        findings[SIDE] = {"name": name} | result.side.figures | {"response": response.tolist()}
    return findings
