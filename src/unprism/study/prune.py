"""Finds stored runs and checkpoints that no config names any more."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from unprism.errors import InputError
from unprism.io.atomic import exclusive, remove
from unprism.study import CHECKPOINTS, CONFIG, LOGS, RESULTS, STORE, STUDY_LOCK, WORK
from unprism.study.config import load_config
from unprism.study.jobs import RULES, jobs_of
from unprism.study.plan import plan
from unprism.study.sources import Digests

FOLDERS = [STORE / name for name in ("simulated", "imported", "weights", "cubes", "scores")]
FOLDERS += [CHECKPOINTS, WORK / "starts"]
# <scene>-<key>, or what a killed job left of one. Whatever else is there, the user put there.
KEYED = re.compile(r"\.?(?P<name>[\w-]+-[0-9a-f]{16})(\.zarr|\.safetensors|\.log)?(\.partial)?")


def prune_study(configs: Sequence[Path], delete: bool) -> None:
    live = _live_names(configs or [CONFIG])
    lock = exclusive(STUDY_LOCK, RESULTS) if delete else None
    stale = _stale_entries(FOLDERS, live)
    sizes = [_megabytes(path) for path in stale]
    for path, size in zip(stale, sizes, strict=True):
        print(f"{size:8.1f} MB  {path}")
    total = f"{len(stale)} folders, {sum(sizes):.1f} MB"
    if lock:
        for path in stale + _stale_entries((LOGS / rule for rule in RULES), live):
            remove(path)
        lock.release()
        print(f"deleted {total}")
    else:
        print(f"{total}; `unprism prune --delete` deletes them" if stale else "nothing to prune")


def _live_names(configs: Sequence[Path]) -> set[str]:
    sys.path.insert(0, os.getcwd())  # as under Snakemake, so that plug-ins find the same modules
    digests = Digests()
    runs = [run for path in configs for run in plan(load_config(path), digests)]
    unreadable = [source for run in runs for source in run.sources if source.problem]
    if unreadable:
        raise InputError(
            f"{unreadable[0].path}: {unreadable[0].problem}. Its runs cannot be told from stale "
            "ones, so nothing was pruned; bring it back, or take it out of the study"
        )
    return {run.snapshot.name for run in runs} | {job.name for run in runs for job in jobs_of(run)}


def _stale_entries(folders: Iterable[Path], live: set[str]) -> list[Path]:
    return [
        path
        for folder in folders
        for path in sorted(folder.glob("*"))
        if (keyed := KEYED.fullmatch(path.name)) and keyed["name"] not in live
    ]


def _megabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) / 1e6
