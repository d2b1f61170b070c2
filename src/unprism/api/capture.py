"""From a camera's files to a snapshot that is ready to solve."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
import xarray
from torch import Tensor

from unprism.api.bad_pixels import leave_out
from unprism.api.camera.record import CAMERA, calibrated
from unprism.api.full_frames import find_cropping
from unprism.api.geometry import GeometryRequest, resolve_geometry
from unprism.api.inputs import mask_and_hot_pixels
from unprism.api.views import with_further_views
from unprism.data import Array, Raster
from unprism.errors import about, require
from unprism.io.dataset import make_dataset
from unprism.io.stores import KIND
from unprism.limits import check_size
from unprism.optics import Geometry, Measurement, Operator, View
from unprism.parameters import build, describe

DETECTOR = ("detector_row", "detector_col")
# What a result repeats of its snapshot's attributes.
INHERITED = ("scene", "simulation", "noise_sigma", "peak", "geometry", "left_out", "crop", CAMERA)
SMALLEST_SIDE = 4
# A detector pixel that gets under this share of a hot mask pixel's light is hardly wrong.
FAINT_TRACE = 0.1


def snapshot_dataset(
    y: Tensor,
    operator: Operator,
    geometry: Geometry,
    wavelengths: Array | None,
    attrs: dict[str, Any],
) -> xarray.Dataset:
    """(shot, row, col) snapshots with all that defines H."""
    bands = len(operator.offsets)
    arrays = {
        "y": with_dims(y.numpy(), "shot", DETECTOR),
        "mask": with_dims(operator.mask.numpy(), "band", ("row", "col")),
        "offset": (("band",), np.array(operator.offsets)),
    }
    if wavelengths is not None and len(y) == 1:
        count = len(wavelengths)
        require(count == bands, f"there are {count} wavelengths for {bands} bands")
        arrays["wavelength"] = ("band",), np.asarray(wavelengths, np.float64)
    recorded = describe(replace(geometry, bands=bands))
    return make_dataset(arrays, attrs | {KIND: "snapshot", "geometry": recorded})


def with_dims(stack: Array, name: str, dims: tuple[str, ...]) -> tuple[tuple[str, ...], Array]:
    return (dims, stack[0]) if len(stack) == 1 else ((name, *dims), stack)


def measurements(snapshot: xarray.Dataset) -> list[Measurement]:
    y, mask = (torch.tensor(snapshot[name].values) for name in ("y", "mask"))
    axis = build(Geometry, snapshot.attrs["geometry"]).axis
    offsets = tuple(snapshot["offset"].values.tolist())
    operator = Operator(mask.view(-1, *mask.shape[-2:]), offsets, axis, y.shape[axis])
    sigma, peak = snapshot.attrs.get("noise_sigma"), snapshot.attrs.get("peak")
    views = (View(shot, operator, sigma) for shot in y.view(-1, *y.shape[-2:]))
    firsts = (Measurement((calibrated(view, snapshot.attrs),), peak) for view in views)
    return [with_further_views(first, snapshot) for first in firsts]


def capture(
    snapshot: Raster,
    mask: Raster | None,
    request: GeometryRequest,
    dark: Raster | None = None,
    saturation: float | None = None,
    wavelengths: Array | None = None,
) -> xarray.Dataset:
    """Match a snapshot to its mask, and mark its bad pixels as NaN."""
    if cropping := find_cropping(snapshot, mask, request, dark, wavelengths):
        snapshot, dark = cropping.of(snapshot), dark and cropping.of(dark)
        captured = capture(snapshot, cropping.mask, cropping.request, dark, saturation, wavelengths)
        return captured.assign_attrs(crop=asdict(cropping.crop))
    recorded = build(Geometry, snapshot.attrs["geometry"]) if snapshot.attrs else None
    mask = mask or _stored_mask(snapshot)
    aperture, hot = mask_and_hot_pixels(mask)
    raw = torch.from_numpy(snapshot.values)
    with about(snapshot.name):
        y = raw if dark is None else raw - _dark_level(dark, raw)

    with about(f"{snapshot.name} with {mask.name}"):
        require(
            len(raw) == 1 or resolve_geometry(request, recorded).is_video,
            f"the snapshot is a stack of {len(raw)} pictures, which only --optics video takes",
        )
        geometry = resolve_geometry(
            request,
            recorded,
            mask=aperture,
            snapshot=y[0],
            wavelength_count=None if wavelengths is None else len(wavelengths),
        )
        require(
            CAMERA not in snapshot.attrs or geometry == recorded,
            "the snapshot was imported with a camera file, whose geometry cannot be changed",
        )
        if geometry == recorded and snapshot.mask is not None:
            # A stored mask has already been cut to the cube.
            shape = geometry.bands or 1, snapshot.mask.shape[-2], snapshot.mask.shape[-1]
        else:
            shape = geometry.optics.cube_shape((raw.shape[1], raw.shape[2]), aperture, geometry)
        check_size((len(raw), *shape))
        require(min(shape[1:]) >= SMALLEST_SIDE, f"a scene needs {SMALLEST_SIDE} pixels a side")

        def operator_of(mask: Tensor) -> Operator:
            operator = geometry.optics.operator(shape, mask, geometry)
            return replace(operator, length=raw.shape[operator.axis])

        operator = operator_of(aperture)

    with about(snapshot.name):
        simulated = "simulation" in snapshot.attrs
        y, left_out = leave_out(y, raw, snapshot, operator, saturation, search=not simulated)
        if hot.any():
            # What the mask passes at a hot pixel is unknown, so light that came that way is too.
            through_hot = operator_of(hot.float()).flat_field() > FAINT_TRACE
            left_out["hot_in_mask"] = int((through_hot & y.isfinite()).sum())
            y = y.where(~through_hot, torch.nan)
        if wavelengths is None:
            known = [w for w in (snapshot.wavelengths, mask.wavelengths) if w is not None]
            wavelengths = next((w for w in known if len(w) == shape[0]), None)
        attrs = {name: snapshot.attrs[name] for name in INHERITED if name in snapshot.attrs}
        return snapshot_dataset(y, operator, geometry, wavelengths, attrs | {"left_out": left_out})


def _stored_mask(snapshot: Raster) -> Raster:
    require(snapshot.mask is not None, f"{snapshot.name}: give its mask with --mask")
    stored = np.asarray(snapshot.mask, np.float32)
    return Raster(stored.reshape(-1, *stored.shape[-2:]), "its stored mask")


def _dark_level(dark: Raster, raw: Tensor) -> Tensor:
    require(
        dark.values.shape[1:] == raw.shape[1:],
        f"the dark frame {dark.name} is {dark.values.shape[1:]}, not {tuple(raw.shape[1:])}",
    )
    return torch.from_numpy(dark.values).mean(0)
