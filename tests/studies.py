"""Small studies, for tests with and without real Snakemake and DVC."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
from helpers import plain, run, scene

from unprism.study import CONFIG
from unprism.study.config import load_config
from unprism.study.jobs import jobs_of
from unprism.study.plan import plan
from unprism.study.rows import from_csv
from unprism.study.scaffold import create_study
from unprism.study.sources import Digests
from unprism.study.summary import summarize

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


def planned(text):
    CONFIG.parent.mkdir(exist_ok=True)
    CONFIG.write_text(text, encoding="utf-8", newline="")
    return plan(load_config(CONFIG), Digests())


def finished(text, may_fail=False):
    """Does the work of the rules in this process, which takes a tenth of Snakemake's time."""
    runs = planned(text)
    for job in (job for one in runs for job in jobs_of(one) if not job.output.exists()):
        with suppress(Exception if may_fail else ()), job.logged(CONFIG):
            job.perform(Digests(), "cpu")
    summarize(runs, load_config(CONFIG).config, CONFIG)
    return runs


def table(folder):
    return from_csv(Path(folder, "results/scenes.csv").read_text(encoding="utf-8"))


def commit(folder, tag):
    run("git", "add", "-A", cwd=folder)
    run("git", "commit", "-m", tag, cwd=folder)
    run("git", "tag", tag, cwd=folder)


def solves(output):
    return output.count("(Rule: solve)")
