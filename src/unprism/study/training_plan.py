"""From a config's training to its files, and to the key that names its weights."""

import os

from unprism.api.geometry import GeometryRequest, resolve_geometry
from unprism.errors import about, require
from unprism.keys import Fingerprint, code_key, key
from unprism.parameters import describe, require_known
from unprism.study.config import Config
from unprism.study.discovery import find
from unprism.study.runs import Training, slug
from unprism.study.sources import Digests, Source

STEP_MODULE = "unprism.study.steps.training"


def plan_training(name: str, config: Config, digests: Digests) -> Training:
    require(config.trainings, f"there is no training {name!r}; name it under the key trainings")
    with about("training"):
        require_known([name], config.trainings)
    entry = config.trainings[name]

    def source(path: str, variable: str | None = None, band_axis: int | None = None) -> Source:
        return digests.source(os.path.expanduser(path), variable, band_axis)

    with about(f"trainings.{name}"):
        paths = find(entry.scenes, entry.size)
    mask = source(entry.mask, entry.mask_variable, entry.mask_band_axis) if entry.mask else None
    if mask:  # a glob may also catch the mask, but one file may hold scene and mask
        others = [path for path in paths if os.path.abspath(path) != os.path.abspath(mask.path)]
        paths = others or paths
    scenes = tuple(source(path, entry.variable, entry.band_axis) for path in paths)
    start = source(entry.start) if entry.start else None
    geometry = GeometryRequest(**(config.optics if mask else {}) | entry.optics)
    weights_key = key(
        [file and file.identity for file in (mask, start, *scenes)],
        describe([entry.preparation, geometry, entry.updates, entry.seed]),
        Fingerprint(resolve_geometry(geometry).optics).key(),
        code_key(STEP_MODULE),
    )
    return Training(
        f"{slug(name)}-{weights_key}",
        scenes,
        mask,
        start,
        entry.preparation,
        geometry,
        entry.updates,
        entry.seed,
    )
