"""From a camera's files to a snapshot that is ready to solve."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.api.inputs import gather, mask_tensor
from unprism.data import Array, Bundle, Raster
from unprism.errors import about, require
from unprism.io.stores import KIND
from unprism.limits import check_size
from unprism.optics import Geometry, Measurement, Operator, View
from unprism.parameters import build, describe

DETECTOR = ("detector_row", "detector_col")
# What a result repeats of its snapshot's attributes.
INHERITED = ("scene", "simulation", "noise_sigma", "peak", "geometry", "left_out")
SMALLEST_SIDE = 4


def snapshot_bundle(
    y: Tensor,
    operator: Operator,
    geometry: Geometry,
    wavelengths: Array | None,
    attrs: dict[str, Any],
) -> Bundle:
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
    return Bundle(arrays, {KIND: "snapshot", "geometry": recorded} | attrs)


def with_dims(stack: Array, name: str, dims: tuple[str, ...]) -> tuple[tuple[str, ...], Array]:
    return (dims, stack[0]) if len(stack) == 1 else ((name, *dims), stack)


def measurements(snapshot: Bundle) -> list[Measurement]:
    y, mask = (torch.tensor(snapshot[name]) for name in ("y", "mask"))
    axis = build(Geometry, snapshot.attrs["geometry"]).axis
    operator = Operator(mask.view(-1, *mask.shape[-2:]), tuple(snapshot["offset"].tolist()), axis)
    sigma, peak = snapshot.attrs.get("noise_sigma"), snapshot.attrs.get("peak")
    return [Measurement((View(shot, operator, sigma),), peak) for shot in y.view(-1, *y.shape[-2:])]


def capture(
    snapshot: Raster,
    mask: Raster | None,
    options: dict[str, Any],
    dark: Raster | None = None,
    saturation: float | None = None,
    wavelengths: Array | None = None,
) -> Bundle:
    """Match a snapshot to its mask, and mark its bad pixels as NaN.

    `options` are Geometry's fields; those not given come from a stored snapshot's record.
    """
    recorded = build(Geometry, snapshot.attrs["geometry"]) if snapshot.attrs else None
    geometry = gather(Geometry, options, recorded)
    if geometry != recorded:
        geometry = gather(
            Geometry, options, recorded and replace(recorded, bands=None, offsets=None)
        )
    if mask is None:
        require(snapshot.mask is not None, f"{snapshot.name}: give its mask with --mask")
        stored = np.asarray(snapshot.mask, np.float32)
        mask = Raster(stored.reshape(-1, *stored.shape[-2:]), "its stored mask")
    aperture, raw = mask_tensor(mask), torch.from_numpy(snapshot.values)

    with about(f"{snapshot.name} with {mask.name}"):
        require(
            len(raw) == 1 or geometry.is_video,
            f"the snapshot is a stack of {len(raw)} pictures, which only --optics video takes",
        )
        if geometry == recorded and snapshot.mask is not None:
            shape = geometry.bands or 1, snapshot.mask.shape[-2], snapshot.mask.shape[-1]
        else:
            shape = geometry.optics.cube_shape((raw.shape[1], raw.shape[2]), aperture, geometry)
        check_size((len(raw), *shape))
        require(min(shape[1:]) >= SMALLEST_SIDE, f"a scene needs {SMALLEST_SIDE} pixels a side")
        operator = geometry.optics.operator(shape, aperture, geometry)
    with about(snapshot.name):
        y = raw if dark is None else raw - _dark_level(dark, raw)
        simulated = "simulation" in snapshot.attrs
        y, left_out = _leave_out(y, raw, snapshot, operator, saturation, search=not simulated)
        attrs = {name: snapshot.attrs[name] for name in INHERITED if name in snapshot.attrs}
        attrs = {name: value for name, value in attrs.items() if name != "geometry"}
        if wavelengths is None:
            known = [w for w in (snapshot.wavelengths, mask.wavelengths) if w is not None]
            wavelengths = next((w for w in known if len(w) == shape[0]), None)
        return snapshot_bundle(y, operator, geometry, wavelengths, attrs | {"left_out": left_out})


def _dark_level(dark: Raster, raw: Tensor) -> Tensor:
    require(
        dark.values.shape[1:] == raw.shape[1:],
        f"the dark frame {dark.name} is {dark.values.shape[1:]}, not {tuple(raw.shape[1:])}",
    )
    return torch.from_numpy(dark.values).mean(0)


def _leave_out(
    y: Tensor, raw: Tensor, snapshot: Raster, operator: Operator, level: float | None, search: bool
) -> tuple[Tensor, dict[str, int]]:
    missing = ~y.isfinite()
    values = raw[~missing]
    require(len(values), "every pixel is NaN or infinite")
    require(values.min() < values.max(), "every pixel has the same value")
    if level is None:
        level = _clipping_level(values, snapshot.integer) if search else torch.inf
    saturated = (raw >= level) & ~missing
    dead = torch.zeros_like(missing)
    if search:
        dead = _dead(y.where(~missing, 0), raw, operator, snapshot.integer is not None) & ~missing
    bad = missing | saturated | dead
    require(bad.float().mean() < 0.75, "three quarters of its pixels are saturated, dead or NaN")
    counts = {"saturated": saturated, "dead": dead, "nan": missing}
    return y.where(~bad, torch.nan), {name: int(pixels.sum()) for name, pixels in counts.items()}


def _clipping_level(values: Tensor, integer: np.dtype[Any] | None) -> float:
    """The largest value, if it is the type's limit or pixels pile up on it; else infinity."""
    top = float(values.max())
    if integer is not None and top == np.iinfo(integer).max:
        return top
    counts = values[values > 0.5 * top].unique(return_counts=True)[1][-9:].float()
    piled = len(counts) > 1 and counts[-1] >= 3 and counts[-1] > 2.5 * counts[:-1].max()
    return top if piled else torch.inf


def _dead(y: Tensor, raw: Tensor, operator: Operator, counts: bool) -> Tensor:
    """Pixels that read nothing where the mask is open and most neighbours see much light."""
    flat = operator.flat_field()
    windows = F.pad(y, (1, 1, 1, 1), mode="replicate").unfold(1, 3, 1).unfold(2, 3, 1)
    faint = y.abs() <= 0.1 * y.mean()
    dead = (faint | (raw == 0)) & (flat > 0.25 * flat.mean())
    # The fourth dimmest of nine, which a dead row or column does not reach.
    around = windows[dead].flatten(1).kthvalue(4).values
    silent = (y[dead].abs() <= 0.005 * around) | (raw[dead] == 0)
    dead[dead.clone()] = silent & (around > max(0.2 * float(y.mean()), 16 * counts))
    return dead
