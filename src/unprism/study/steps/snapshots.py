"""The rules `simulate` and `import_snapshot`."""

from dataclasses import replace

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
        bundle = recipe.run(digests.read(snapshot.source, "cube"), mask)
        if not snapshot.declare_noise:
            bundle = replace(bundle, attrs=bundle.attrs | {"noise_sigma": None})
    else:
        raw = digests.read(snapshot.source, "snapshot")
        dark = digests.read(snapshot.dark, "dark") if snapshot.dark else None
        wavelengths = None if recipe.wavelengths is None else np.array(recipe.wavelengths)
        bundle = capture(raw, mask, recipe.optics, dark, recipe.saturation, wavelengths)
    write_store(snapshot.path, bundle)
