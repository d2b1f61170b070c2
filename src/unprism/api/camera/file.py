"""A calibrated camera, to and from the data set that its file holds."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray

from unprism.api.camera.record import CAMERA, CameraRecord
from unprism.api.capture import DETECTOR, with_dims
from unprism.api.lit_area import Crop
from unprism.data import Array, optional_values
from unprism.errors import InputError, about, require
from unprism.io.dataset import Arrays, make_dataset
from unprism.io.flat_attrs import restored
from unprism.io.stores import KIND, read_store
from unprism.optics import Geometry, Operator
from unprism.parameters import build, describe

# By its source's name: at which `band` it measured which `offset`, `lateral` and `blur`.
Measured = dict[str, dict[str, list[float]]]


@dataclass(frozen=True, eq=False)
class Camera:
    """`dark` and `unusable` cover the `crop` of a `sensor` with this many rows and columns."""

    mask: Array  # (n, row, col), as it is now and without its photograph's errors
    geometry: Geometry  # the nominal one, with the cube's band count
    record: CameraRecord
    sensor: tuple[int, int]
    crop: Crop
    unusable: Array  # pixels that get light through an unknown part of the mask
    wavelengths: Array | None = None
    dark: Array | None = None
    measured: Measured = field(default_factory=dict)

    @property
    def nominal(self) -> Operator:
        offsets, axis = self.geometry.band_offsets(self.geometry.bands or 1), self.geometry.axis
        return Operator(torch.from_numpy(self.mask), offsets, axis, self.crop.shape[axis])

    @property
    def operator(self) -> Operator:
        return self.record.operator(self.nominal)

    def dataset(self) -> xarray.Dataset:
        arrays: Arrays = {"mask": with_dims(self.mask, "band", ("row", "col"))}
        if self.unusable.any():
            arrays["unusable"] = DETECTOR, self.unusable.astype(np.uint8)
        if self.wavelengths is not None:
            arrays["wavelength"] = ("band",), self.wavelengths
        if self.dark is not None:
            arrays["dark"] = DETECTOR, self.dark
        attrs = {
            KIND: CAMERA,
            "geometry": describe(self.geometry),
            CAMERA: describe(self.record),
            "sensor": dict(zip(("height", "width"), self.sensor, strict=True)),
            "crop": asdict(self.crop),
            "measured": self.measured,
        }
        return make_dataset(arrays, attrs)


def read_camera(source: Any) -> Camera:
    """From a camera file, or from the data set that `unprism.calibrate` returned."""
    if isinstance(source, Camera):
        return source
    is_path = isinstance(source, str | os.PathLike)
    name = str(source) if is_path else "the camera"
    require(not is_path or os.path.exists(source), f"{name}: no such file or directory")
    dataset = read_store(Path(source)) if is_path else source
    with about(name):
        attrs = restored(getattr(dataset, "attrs", {}))
        require(attrs.get(KIND) == CAMERA, "this is no camera file; `unprism calibrate` makes one")
        try:
            mask, crop = dataset["mask"].values, build(Crop, attrs["crop"])
            return Camera(
                mask=np.array(mask.reshape(-1, *mask.shape[-2:]), np.float32),
                geometry=build(Geometry, attrs["geometry"]),
                record=build(CameraRecord, attrs[CAMERA]),
                sensor=(attrs["sensor"]["height"], attrs["sensor"]["width"]),
                crop=crop,
                unusable=np.array(dataset.get("unusable", np.zeros(crop.shape)), bool),
                wavelengths=optional_values(dataset, "wavelength"),
                dark=optional_values(dataset, "dark"),
                measured=attrs["measured"],
            )
        except KeyError as error:
            raise InputError(f"the camera file is damaged: it lacks {error}") from error
