"""Draws docs/picture.png from a built-in scene."""

from pathlib import Path

import unprism
from unprism.report import pictures

SCENE = "builtin:leaves"
truth, snapshot = unprism.load(SCENE), unprism.simulate(SCENE)
wavelengths, y = truth["wavelength"].values, snapshot["y"].values
white = pictures.white_level(pictures.linear_rgb(truth.values, wavelengths))
cubes = {"the scene, 28 bands": truth}
for preset in ("gap-tv", "default"):
    cube = unprism.reconstruct(snapshot, preset=preset)
    cubes[f"{preset}: {unprism.evaluate(cube, SCENE)['psnr']:.1f} dB"] = cube["x"]

views = [pictures.encode(pictures.linear_rgb(x.values, wavelengths), white) for x in cubes.values()]
margin = (y.shape[1] - y.shape[0]) // 2
views.insert(1, pictures.encode(y[:, margin:-margin], pictures.white_level(y)))
labels = list(cubes)
labels.insert(1, "its snapshot (the middle)")
pictures.sheet(views, labels, 4).save(Path(__file__).parents[1] / "docs" / "picture.png")
