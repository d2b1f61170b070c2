"""Times the command on this machine as it is, and with every core kept busy.

python benchmarks/contention.py [--case idle busy] [--size 192] [--preset fast] [--repeats 3]

"spinning" is the command with OpenMP's waiting left as it comes. Run `idle` on a quiet machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from common import header, machine, row

import unprism
from unprism.io.stores import read_store

COMMAND = "import sys; from unprism.cli import main; sys.exit(main())"
WATCH_NOTHING = "import math, unprism.api.contention as c; c.BUSY_SHARE = math.inf; "
WATCH = "import unprism.api.contention; "
VARIANTS = {"spinning": WATCH_NOTHING + COMMAND, "unprism": WATCH + COMMAND}


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def run(code: str, snapshot: Path, preset: str) -> tuple[float, float, bytes]:
    """The seconds of the whole command and of its solve, and the cube."""
    output = snapshot.with_name("cube.zarr")
    arguments = ["reconstruct", snapshot, "-o", output, "--preset", preset, "--device", "cpu"]
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", code, *arguments, "--overwrite"], check=True, capture_output=True
    )
    seconds, cube = time.perf_counter() - began, read_store(output)
    return seconds, cube.attrs["seconds"], cube["x"].values.tobytes()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", nargs="+", choices=["idle", "busy"], default=["idle", "busy"])
    parser.add_argument("--size", type=int, default=192)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(machine(), f"load {os.getloadavg()[0]:.1f}", sep=", ")
    header("cores", "threads wait by", "command, s", "solve, s")
    cubes = set()
    with tempfile.TemporaryDirectory() as folder:
        snapshot = Path(folder) / "snapshot.zarr"
        unprism.simulate("builtin:leaves", output=snapshot, crop=(0, 0, options.size, options.size))
        for case in options.case:
            times = {name: [] for name in VARIANTS}
            with busy_cores(len(os.sched_getaffinity(0)) if case == "busy" else 0):
                for _ in range(options.repeats):  # in turn, so that a change of load hits both
                    for name, code in VARIANTS.items():
                        *seconds, cube = run(code, snapshot, options.preset)
                        times[name].append(seconds)
                        cubes.add(cube)
            for name, runs in times.items():
                row(case, name, *(f"{median:.1f}" for median in np.median(runs, axis=0)))
    print("\nAll cubes are the same, bit for bit." if len(cubes) == 1 else "\nThe cubes DIFFER.")
    sys.exit(len(cubes) != 1)
