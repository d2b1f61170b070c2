"""From a calibrated camera's raw picture to a snapshot that is ready to solve."""

from dataclasses import asdict

import torch
import xarray
from torch import Tensor

from unprism.api.bad_pixels import leave_out
from unprism.api.camera.file import Camera
from unprism.api.camera.record import CAMERA
from unprism.api.capture import INHERITED, snapshot_dataset
from unprism.api.geometry import GeometryRequest
from unprism.data import Array, Raster
from unprism.errors import about, require
from unprism.parameters import describe


def capture_with(
    camera: Camera,
    snapshot: Raster,
    dark: Raster | None = None,
    saturation: float | None = None,
    wavelengths: Array | None = None,
) -> xarray.Dataset:
    """As `capture`, with nothing left to find. `dark` and `wavelengths` replace the camera's."""
    require(
        len(snapshot.values) == 1,
        f"{snapshot.name}: it is a stack of {len(snapshot.values)} pictures, not one snapshot",
    )
    y, left_out = usable_light(camera, snapshot, dark, saturation)
    attrs = {name: snapshot.attrs[name] for name in INHERITED if name in snapshot.attrs}
    attrs |= {CAMERA: describe(camera.record), "crop": asdict(camera.crop), "left_out": left_out}
    wavelengths = camera.wavelengths if wavelengths is None else wavelengths
    return snapshot_dataset(y, camera.nominal, camera.geometry, wavelengths, attrs)


def require_no_optics(mask: object, request: GeometryRequest) -> None:
    require(
        mask is None and request == GeometryRequest(),
        "a camera file holds the mask and the optics, so leave out mask, optics, step, direction, "
        "offsets and bands",
    )


def usable_light(
    camera: Camera, pictures: Raster, dark: Raster | None = None, saturation: float | None = None
) -> tuple[Tensor, dict[str, int]]:
    """The pictures' crop less the dark frame, with NaN for bad pixels, and the counts of those."""
    y = raw = _cropped(camera, pictures)
    if dark:
        y = raw - _cropped(camera, dark).mean(0)
    elif camera.dark is not None and CAMERA not in pictures.attrs:  # or it is subtracted already
        y = raw - torch.from_numpy(camera.dark)
    with about(pictures.name):
        simulated = "simulation" in pictures.attrs
        y, left_out = leave_out(y, raw, pictures, camera.nominal, saturation, search=not simulated)
    unusable = torch.from_numpy(camera.unusable)
    if unusable.any():
        left_out["unknown_mask"] = int((unusable & y.isfinite()).sum())
    return y.where(~unusable, torch.nan), left_out


def _cropped(camera: Camera, pictures: Raster) -> Tensor:
    shape = pictures.values.shape[1:]
    if shape == camera.crop.shape:
        return torch.from_numpy(pictures.values)
    require(
        shape == camera.sensor,
        f"{pictures.name}: it is {shape[0]} x {shape[1]}, but the camera was calibrated on "
        f"pictures of {camera.sensor[0]} x {camera.sensor[1]}",
    )
    return torch.from_numpy(camera.crop.of(pictures.values))
