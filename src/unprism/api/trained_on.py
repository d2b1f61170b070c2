"""Tells the scenes that weights were trained on, by their content."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from unprism.data import Raster
from unprism.io.weight_records import read_record
from unprism.keys import key
from unprism.scenes.builtin import PREFIX
from unprism.scenes.prepare import Preparation


def scene_digest(scene: Raster) -> str:
    """Of the values, whatever the file's name and format. A built-in scene has one at any size."""
    return scene.name if scene.name.startswith(PREFIX) else key(scene.values)


def trainings_behind(weights: Path) -> list[dict[str, Any]]:
    """The scenes and the camera of each training that led to these weights, the latest first."""
    record = read_record(weights)
    latest = {"scenes": record.get("scenes", []), "camera": record.get("camera")}
    return [latest, *record.get("earlier", [])]


def trained_scenes(weights: Path) -> list[str]:
    """Each scene's digests: as it was read, and as it was after cropping and the like."""
    scenes = [scene for training in trainings_behind(weights) for scene in training["scenes"]]
    return sorted({scene[name] for scene in scenes for name in ("digest", "prepared_digest")})


def is_among(scene: Raster, preparation: Preparation, digests: Collection[str]) -> bool:
    """Any part of a scene counts as the scene."""
    if not digests:
        return False
    prepared = replace(preparation, normalize="max").apply(scene)
    return scene_digest(scene) in digests or key(prepared.values) in digests
