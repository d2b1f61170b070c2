"""Writes a tiny store of each kind in today's format. Run it once for each new format version."""

import runpy
from pathlib import Path

import numpy as np

import unprism
from unprism.api.capture import measurements
from unprism.io.checkpoints import write_state
from unprism.io.stores import FORMAT_VERSION, read_store, write_store
from unprism.parameters import resolve
from unprism.scenes.builtin import builtin_scene
from unprism.solvers import Solver
from unprism.study.rows import MEASURES
from unprism.study.summary import labelled_arrays

folder = Path(__file__).parents[1] / "tests" / "fixtures" / f"format-{FORMAT_VERSION}"
folder.mkdir(parents=True)
scene = builtin_scene("spheres", 16, 4)
snapshot = unprism.simulate(scene, output=folder / "snapshot.zarr")
cube = unprism.reconstruct(snapshot, preset="fast")
write_store(folder / "cube.zarr", cube)

lab = runpy.run_path(str(folder.parents[1] / "lab_camera.py"))["LabCamera"](size=32, spread=10)
lines = [450, 540, 650]
frames, white = [lab.frame(line) for line in lines], lab.snapshot(lambda _: 1.0)
camera = unprism.calibrate(frames, lines=lines, dark=lab.dark(), white=white)
write_store(folder / "camera.zarr", camera)

settings = resolve("default", {"network.width": 2})
solver = Solver(measurements(read_store(folder / "snapshot.zarr"))[0], settings)
write_state(folder / "checkpoint.zarr", solver.step(solver.start()), 0.0, "fixture")

views = unprism.simulate(
    builtin_scene("spheres", 32, 4), output=folder / "snapshot_views.zarr", shots=2, side="rgb"
)
write_store(folder / "cube_views.zarr", unprism.reconstruct(views, preset="live", uncertainty=True))
solver = Solver(measurements(views)[0], resolve("live"))
write_state(folder / "checkpoint_views.zarr", solver.step(solver.start()), 0.0, "fixture")

labels = {"dataset": "builtin", "scene": "spheres", "mask": "random", "noise": "clean"}
row = dict.fromkeys(MEASURES, np.nan) | labels | {"method": "fast", "seed": 0, "trained_on": False}
write_store(folder / "scores.zarr", labelled_arrays([row | unprism.evaluate(cube, scene)]))
