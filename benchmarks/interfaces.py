"""What a user waits for: commands, files, metrics, and the workflow around the solves."""

import json
import subprocess
import tempfile
import tracemalloc
from argparse import Namespace
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from common import header, row, timed
from PIL import Image

import unprism
from unprism.io.dataset import make_dataset
from unprism.io.outputs import write_output
from unprism.io.read import read
from unprism.optics import random_mask
from unprism.report.previews import preview
from unprism.scenes.builtin import builtin_scene
from unprism.study.discovery import find
from unprism.study.rows import from_csv, to_csv

SIDES = (256, 810)  # the second has ten times the pixels
COMMANDS = [
    "--help",
    "simulate x.npy -o y.zarr",
    "reconstruct y.zarr --preset fast --set rounds=1 --set steps=1 -o r.zarr",
    "evaluate r.zarr x.npy",
    "show r.zarr -o r.png",
    "view r.zarr -o r.html",
    "spectrum r.zarr --region 10:30,20:50 -o r.csv",
]
CAPTURES = 3
# The calibration frames: each wavelength's band, the pixels between bands, and the sensor's rim.
LINES, STEP, RIM = {450: 0, 550: 14, 650: 27}, 2, 8
BATCH = "--camera camera.zarr --preset live -o out/{name}.mat"
ALL_CAPTURES = " ".join(f"c{index}.tif" for index in range(CAPTURES))
# What a lab does with a camera. A batch's further captures cost the difference of its two rows.
LAB_COMMANDS = {
    "`unprism calibrate`, 3 frames": "calibrate 450nm.tif 550nm.tif 650nm.tif -o frames.zarr",
    "`unprism calibrate`, 1 snapshot, `live`": (
        "calibrate c0.tif --mask mask.tif --preset live -o camera.zarr"
    ),
    "a batch of 1, `live`": f"reconstruct c0.tif {BATCH.replace('out/', 'one/')}",
    f"a batch of {CAPTURES}, `live`": f"reconstruct {ALL_CAPTURES} {BATCH}",
    "the same, all done": f"reconstruct {ALL_CAPTURES} {BATCH}",
    "`unprism train`, 1 update": "train x.npy --mask mask.tif --updates 1 -o w.safetensors",
}
OWN_METHOD = Path(__file__).resolve().parents[1] / "docs/examples/projection.py"
STUDY = {
    "datasets": {"d": {"scenes": "../x.npy"}},
    "methods": {"own": {"function": f"{OWN_METHOD}:project_and_blur", "options": {"steps": 3}}},
}
STUDY_COMMANDS = {
    "`snakemake`, one run of an own method": "snakemake",
    "`unprism export`": "unprism export -o {scene}.mat",
}
# A small parent, since a child's peak memory starts at its parent's.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(used.ru_utime + used.ru_stime, used.ru_maxrss // 1024)"
)


def command(line: str) -> str:
    run = partial(subprocess.run, capture_output=True, text=True, check=True)
    ended, seconds = timed(run, ["python", "-S", "-c", MEASURED, *line.split()])
    *_, cpu, megabytes = ended.stdout.split()
    return f"{seconds:.2f} s ({float(cpu):.2f} s CPU), {megabytes} MB"


def call(work: Callable[[], Any]) -> str:
    tracemalloc.start()  # this first call also pays for imports
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{timed(work)[1]:.2f} s, {peak / 2**20:.0f} MB"


def _one_size(side: int) -> dict[str, str]:
    scene = builtin_scene("leaves", side)
    cube = make_dataset({"x": (("band", "row", "col"), scene.values)}, {"unprism_kind": "cube"})
    cells = {}
    for suffix in (".zarr", ".npy", ".mat", ".tif", ".hdr"):
        cells[f"write {suffix}"] = call(partial(write_output, Path("x" + suffix), cube))
        cells[f"read {suffix}"] = call(partial(read, "x" + suffix))
    Path("bands").mkdir()
    for index, band in enumerate(scene.values):
        Image.fromarray((band * 65535).astype(np.uint16)).save(f"bands/{index}.png")
    cells["read 16-bit PNGs"] = call(partial(read, "bands"))
    cells["PSNR, SSIM and SAM"] = call(partial(unprism.evaluate, scene, scene))
    cells["a run's report pictures"] = call(
        partial(preview, scene.values, scene.values, None, False)
    )
    return cells | {f"`unprism {line.split()[0]}`": command(f"unprism {line}") for line in COMMANDS}


def _lab_work(side: int) -> dict[str, str]:
    x, mask = builtin_scene("leaves", side).values, random_mask((side, side)).numpy()
    np.save("x.npy", np.moveaxis(x, 0, -1))
    tifffile.imwrite("mask.tif", mask)
    for index in range(CAPTURES):
        y = unprism.simulate("x.npy", mask, snr=40, seed=index)["y"].values
        tifffile.imwrite(f"c{index}.tif", (1000 * y + 100).astype(np.uint16))
    for wavelength, band in LINES.items():
        left, right = RIM + STEP * band, RIM + STEP * (len(x) - 1 - band)
        tifffile.imwrite(f"{wavelength}nm.tif", np.pad(mask, ((RIM, RIM), (left, right))))
    cells = {name: command(f"unprism {line}") for name, line in LAB_COMMANDS.items()}
    command("unprism init study")
    with chdir("study"):
        Path("config/config.yaml").write_text(json.dumps(STUDY))
        return cells | {name: command(line) for name, line in STUDY_COMMANDS.items()}


def interfaces(options: Namespace) -> None:
    columns = []
    for side in SIDES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            columns.append(_one_size(side) | _lab_work(side))
    header("", *(f"{side}² x 28" for side in SIDES))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


def workflow(options: Namespace) -> None:
    scenes = (
        [str(Path(path).resolve()) for path in find(options.scenes, 0)] if options.scenes else None
    )
    mask = options.mask and str(Path(options.mask).resolve())
    config = {
        "datasets": {"d": {"scenes": scenes or "builtin"}},
        "masks": {"m": {"path": mask}},
        "methods": {"fast": "fast"},
    }
    snapshots = [
        unprism.simulate(s, mask)
        for s in scenes or ["builtin:spheres", "builtin:chart", "builtin:leaves"]
    ]
    header("", "time and peak memory")
    loop = timed(
        lambda: [unprism.reconstruct(y, preset="fast", progress=False) for y in snapshots]
    )[1]
    row(f"a Python loop over {len(snapshots)} `fast` solves", f"{loop:.2f} s")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        row("`unprism init`", command("unprism init ."))
        Path("config/config.yaml").write_text(json.dumps(config))
        row("`snakemake` for the same", command("snakemake"))
        row("`snakemake` with nothing to do", command("snakemake"))
        table = Path("results/scenes.csv")
        runs = from_csv(table.read_text())
        for copies in (1, 10):
            rows = [r | {"scene": f"{r['scene']} {k}"} for r in runs for k in range(copies)]
            table.write_text(to_csv(rows))
            row(
                f"`unprism compare` with its report, {len(rows)} runs a side",
                command("unprism compare results results --html c.html"),
            )
        row("`unprism prune`", command("unprism prune"))
        seeds = list(range(-(-1000 // len(snapshots))))
        Path("config/config.yaml").write_text(
            json.dumps(config | {"seeds": seeds, "noise": {"n": {"snr": 30}}})
        )
        row(
            f"`snakemake --dry-run` for {len(seeds) * len(snapshots)} runs",
            command("snakemake --dry-run"),
        )
