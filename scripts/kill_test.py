"""kill -9 at random moments of the command and of the workflow; rerunning must give the same cube.

python scripts/kill_test.py [KILLS]
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np

import unprism
from unprism.study.scaffold import create_study

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def survives(command: list[str], cubes: str, made: list[str], kills: int) -> None:
    def finish() -> list[np.ndarray]:
        subprocess.run(command, check=True, capture_output=True, timeout=300)
        return [unprism.load(path).values for path in sorted(Path().glob(cubes))]

    began = time.perf_counter()
    expected = finish()
    length, done = time.perf_counter() - began, 0
    assert expected
    while done < kills:
        for path in made:
            shutil.rmtree(path, ignore_errors=True)
        # Several kills in a row, so that recoveries are killed too.
        for _ in range(3):
            with subprocess.Popen(command, start_new_session=True, **QUIET) as process:
                try:
                    assert process.wait(random.uniform(0.15, 1) * length) == 0
                    break
                except subprocess.TimeoutExpired:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    done += 1
        np.testing.assert_array_equal(finish(), expected)
    print(f"{command[0]}: identical after {done} kills", flush=True)


if __name__ == "__main__":
    random.seed(0)
    kills = int(sys.argv[1]) if sys.argv[1:] else 30
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        unprism.simulate("builtin:spheres", output="y.zarr", crop=(0, 0, 128, 128))
        survives(["unprism", "reconstruct", "y.zarr", "-o", "x.zarr"], "x.zarr", ["x.zarr"], kills)
        create_study(Path())
        # Long enough for checkpoints to be written.
        config = {
            "datasets": {"d": {"scenes": ["builtin:spheres", "builtin:chart"], "size": 80}},
        }
        Path("config/config.yaml").write_text(json.dumps(config))
        survives(
            ["snakemake"], "results/store/cubes/[!.]*", ["results", ".unprism/checkpoints"], kills
        )
