"""The rules `simulate` and `import_snapshot`."""

import numpy as np

from unprism.api.camera.captures import capture_with
from unprism.api.camera.file import read_camera
from unprism.api.capture import capture
from unprism.api.captured_views import FurtherViews, read_views
from unprism.api.simulate import Simulation
from unprism.data import Raster
from unprism.errors import require
from unprism.io.stores import write_store
from unprism.study.runs import Snapshot
from unprism.study.sources import Digests


def make_snapshot(snapshot: Snapshot, digests: Digests) -> None:
    recipe = snapshot.recipe
    mask = digests.read(snapshot.mask, "mask") if snapshot.mask else None
    if isinstance(recipe, Simulation):
        dataset = recipe.run(digests.read(snapshot.source, "cube"), mask)
        if not snapshot.declare_noise:
            dataset.attrs["noise_sigma"] = None
    else:
        raw = digests.read(snapshot.source, "snapshot")
        dark = digests.read(snapshot.dark, "dark") if snapshot.dark else None
        wavelengths = None if recipe.wavelengths is None else np.array(recipe.wavelengths)
        if snapshot.camera:
            camera = read_camera(snapshot.camera.path)
            digests.require_unchanged(snapshot.camera)
            dataset = capture_with(camera, raw, dark, recipe.saturation, wavelengths)
        else:
            dataset = capture(raw, mask, recipe.geometry, dark, recipe.saturation, wavelengths)
        dataset = _views(snapshot, raw, digests).added_to(dataset, mask, dark, recipe.saturation)
    write_store(snapshot.path, dataset)


def _views(snapshot: Snapshot, first: Raster, digests: Digests) -> FurtherViews:
    files = snapshot.views
    also = [(digests.read(y, "snapshot"), digests.read(mask, "mask")) for y, mask in files.also]
    others = [file for file in (files.side, files.response) if file]
    for file in others:
        require(not file.problem, f"{file.path}: {file.problem}")
    side, response = (file and file.path for file in (files.side, files.response))
    views = read_views(snapshot.source.path, first, also, side, response)
    for file in (snapshot.source, *others):
        digests.require_unchanged(file)
    return views
