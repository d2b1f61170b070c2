"""Small studies for the tests that drive real Snakemake and DVC."""

import json
from pathlib import Path

import numpy as np
from helpers import plain, run, scene

from unprism.study.rows import from_csv
from unprism.study.scaffold import create_study

QUICK = {"preset": "fast", "rounds": 2, "steps": 3}


def new_study(folder, scenes=("a",), **config):
    create_study(folder)
    (folder / "data").mkdir()
    for name, kind in zip(scenes, ("spheres", "leaves", "chart"), strict=False):
        np.save(folder / "data" / f"{name}.npy", plain(scene(32, 6, kind)))
    configure(folder, **config)
    return folder


def configure(folder, **config):
    whole = {"datasets": {"d": {"scenes": "data/*.npy"}}, "methods": {"m": QUICK}} | config
    (folder / "config/config.yaml").write_text(json.dumps(whole, indent=1))


def table(folder):
    return from_csv(Path(folder, "results/scenes.csv").read_text(encoding="utf-8"))


def commit(folder, tag):
    run("git", "add", "-A", cwd=folder)
    run("git", "commit", "-m", tag, cwd=folder)
    run("git", "tag", tag, cwd=folder)


def solves(output):
    return output.count("(Rule: solve)")
