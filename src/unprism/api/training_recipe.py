"""From a lab's cubes and mask to a training, and to the record of what it is trained on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unprism.api.geometry import GeometryRequest, operator_for, resolve_geometry
from unprism.api.inputs import mask_tensor
from unprism.api.train import TrainingJob
from unprism.api.trained_on import scene_digest, trainings_behind
from unprism.data import Raster
from unprism.errors import about, require
from unprism.keys import key
from unprism.learning.examples import Strips
from unprism.learning.photographs import sample_photographs
from unprism.optics import Operator
from unprism.optics.mask_stack import stack_layout
from unprism.priors import weights
from unprism.priors.gain_network import COLOURS
from unprism.scenes.prepare import Preparation

UPDATES_FROM_NOTHING, UPDATES_TO_ADAPT = 4000, 1500
SMALLEST_SIDE = 16  # that of the largest tile


@dataclass(frozen=True)
class TrainingRecipe:
    preparation: Preparation = field(default_factory=Preparation)
    geometry: GeometryRequest = field(default_factory=GeometryRequest)
    updates: int | None = None
    seed: int = 0

    def job(
        self, scenes: Iterable[Raster], mask: Raster | None, start: Path | None, device: str
    ) -> tuple[TrainingJob, dict[str, Any]]:
        """With no scenes, mask or start, it is the job that made the shipped weights."""
        cubes, described = self._cubes(scenes)
        require(
            cubes or self.preparation == Preparation(),
            "crop, bin, wavelengths and resample apply to cubes, and none were given",
        )
        require(
            mask or self.geometry == GeometryRequest(),
            "the optics describe a camera; give its mask too",
        )
        record: dict[str, Any] = {"scenes": described, "camera": None}
        camera = None
        if mask:
            with about(mask.name):
                camera = self._camera(mask, len(cubes[0]) if cubes else None)
            _require_its_bands(camera, cubes, [scene["name"] for scene in described])
            digest = key(camera.mask.numpy(), camera.offsets, camera.axis)
            record["camera"] = {"name": mask.name, "digest": digest}

        first, updates = None, UPDATES_FROM_NOTHING
        if cubes or mask or start:
            first, updates = weights.read(start), UPDATES_TO_ADAPT
            record["earlier"] = trainings_behind(start or weights.SHIPPED)
        examples = Strips(() if cubes else sample_photographs(), cubes, camera)
        updates = updates if self.updates is None else self.updates
        return TrainingJob(examples, first, updates, self.seed, device), record

    def _cubes(self, scenes: Iterable[Raster]) -> tuple[list[Tensor], list[dict[str, str]]]:
        cubes, described = [], []
        for scene in scenes:
            values = self.preparation.apply(scene).values
            with about(scene.name):
                _require_trainable(values.shape)
            cubes.append(torch.from_numpy(values))
            described.append(
                {"name": scene.name, "digest": scene_digest(scene), "prepared_digest": key(values)}
            )
        return cubes, described

    def _camera(self, mask: Raster, scene_bands: int | None) -> Operator:
        """H for all that the mask covers. The examples are strips of it."""
        aperture, geometry = mask_tensor(mask), resolve_geometry(self.geometry)
        require(not geometry.is_video, "video has a prior of its own, which is not trained")
        is_stack = geometry.system == "cassi" and len(aperture) > 1
        if is_stack and any(stack_layout(aperture, axis).padded for axis in (-1, -2)):
            # Each band lies where it lands, so the stack has the snapshot's size.
            geometry = resolve_geometry(self.geometry, mask=aperture, snapshot=aperture[0])
            camera = operator_for(geometry, aperture, aperture[0])
        else:
            bands = geometry.known_bands(aperture) or scene_bands or 0
            require(bands, "without cubes, the number of bands is open; give --bands")
            shape = bands, aperture.shape[1], aperture.shape[2]
            camera = geometry.optics.operator(shape, aperture, geometry)
        _require_trainable(camera.cube_shape)
        return camera


def _require_trainable(shape: tuple[int, ...]) -> None:
    bands, rows, cols = shape
    require(
        bands >= COLOURS and min(rows, cols) >= SMALLEST_SIDE,
        f"training needs {SMALLEST_SIDE} pixels a side and {COLOURS} bands, "
        f"not {rows} x {cols} x {bands}",
    )


def _require_its_bands(camera: Operator, cubes: list[Tensor], names: list[str]) -> None:
    bands = len(camera.offsets)
    for name, cube in zip(names, cubes, strict=True):
        require(
            len(cube) == bands,
            f"{name}: it has {len(cube)} bands, but the camera has {bands}; give --resample",
        )
