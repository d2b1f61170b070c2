"""The rules `simulate` and `import_snapshot`."""

import numpy as np

from unprism.api.capture import capture
from unprism.api.simulate import Simulation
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
        dataset = capture(raw, mask, recipe.geometry, dark, recipe.saturation, wavelengths)
    write_store(snapshot.path, dataset)
