"""Finds stored runs and checkpoints that no config names any more."""

import re
from collections.abc import Sequence
from pathlib import Path

from unprism.io.atomic import exclusive, remove
from unprism.study import CONFIG, RESULTS, STORE, WORK
from unprism.study.config import load_config
from unprism.study.plan import plan
from unprism.study.sources import Digests

FOLDERS = [STORE / name for name in ("simulated", "imported", "cubes", "scores")]
FOLDERS += [WORK / "checkpoints", WORK / "starts"]
# Whatever else is in those folders, the user put there.
KEYED = re.compile(r"\.?([\w-]+-[0-9a-f]{16})(\.zarr)?(\.partial)?")


def prune_study(configs: Sequence[Path], delete: bool) -> None:
    digests = Digests()
    runs = [run for path in configs or [CONFIG] for run in plan(load_config(path), digests)]
    named = {name for run in runs for name in (run.shot.name, run.name, run.score_name)}
    lock = exclusive(WORK / "study.lock", RESULTS) if delete else None
    entries = [path for folder in FOLDERS for path in sorted(folder.glob("*"))]
    stale = [
        path for path in entries if (keyed := KEYED.fullmatch(path.name)) and keyed[1] not in named
    ]
    sizes = [
        sum(file.stat().st_size for file in path.rglob("*") if file.is_file()) for path in stale
    ]
    for path, size in zip(stale, sizes, strict=True):
        print(f"{size / 1e6:8.1f} MB  {path}")
    total = f"{len(stale)} folders, {sum(sizes) / 1e6:.1f} MB"
    if lock:
        for path in stale:
            remove(path)
        lock.release()
        print(f"deleted {total}")
    else:
        print(f"{total}; `unprism prune --delete` deletes them" if stale else "nothing to prune")
