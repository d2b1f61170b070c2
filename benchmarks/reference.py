"""Solves with the code of release 0.2.0, whose `fast` is the unit F of all times.

Run as a script, with that code on its path, this solves one stored snapshot.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

import unprism

COMMIT = "7804714"
Solve = Callable[[np.ndarray, np.ndarray, str], tuple[np.ndarray, float]]


def cpu_solve(y: np.ndarray, mask: np.ndarray, preset: str) -> tuple[np.ndarray, float]:
    """The cube, and the CPU seconds of the Python call on one thread."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    options = {"device": "cpu", "progress": False}
    short = {"rounds": 1, "steps": 1}  # loads what a process loads only once
    unprism.reconstruct(y, mask, preset="fast", parameters=short, **options)
    began = time.process_time()
    cube = unprism.reconstruct(y, mask, preset=preset, **options)
    seconds = time.process_time() - began
    torch.set_num_threads(threads)
    return cube["x"].values, seconds


@contextmanager
def earlier_release() -> Iterator[Solve]:
    """`cpu_solve`, in the code that git holds for that release."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive, arrays = folder / "release.tar", folder / "arrays.npz"
        export = ["git", "archive", "--output", archive, COMMIT, "src"]
        subprocess.run(export, cwd=Path(__file__).parents[1], check=True)
        shutil.unpack_archive(archive, folder)

        def solve(y: np.ndarray, mask: np.ndarray, preset: str) -> tuple[np.ndarray, float]:
            np.savez(arrays, y=y, mask=mask)
            environment = os.environ | {"PYTHONPATH": str(folder / "src")}
            command = [sys.executable, __file__, arrays, preset]
            seconds = json.loads(subprocess.check_output(command, env=environment))
            return np.load(arrays)["x"], seconds

        yield solve


if __name__ == "__main__":
    path, preset = sys.argv[1:]
    with np.load(path) as stored:
        x, seconds = cpu_solve(stored["y"], stored["mask"], preset)
    np.savez(path, x=x)
    print(seconds)
