"""One solve of a study, in a process of its own, so that its memory and its end are its own.

Run as `python -m unprism.study.solve_job`, with the job as JSON on standard input.
"""

import json
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from unprism.startup import lasting_imports

with lasting_imports():
    import torch
    from filelock import FileLock

    from unprism.api.reconstruct import Reconstruction
    from unprism.devices import peak_memory_mb
    from unprism.errors import UnprismError
    from unprism.io.atomic import exclusive
    from unprism.io.checkpoints import read_state
    from unprism.io.stores import read_store, write_store
    from unprism.parameters import resolve
    from unprism.study import WORK


def claim_gpu(count: int) -> tuple[int, FileLock]:
    """Wait for a GPU that no other solve of this study holds."""
    while True:
        for index in range(count):
            try:
                return index, exclusive(WORK / f"gpu-{index}.lock", "the GPU")
            except UnprismError:
                continue
        time.sleep(0.2)


def main(job: dict[str, Any]) -> None:
    name, device = job["name"], job["device"]
    checkpoints = WORK / "checkpoints" / name
    # A solve that outlived a killed Snakemake may still be at work; then its result is resumed.
    locks = [exclusive(checkpoints / "lock", name, wait=True)]
    if device != "cpu" and torch.cuda.is_available() and not job["scheduled"]:
        index, lock = claim_gpu(torch.cuda.device_count())
        device = f"cuda:{index}"
        locks.append(lock)
    files = sorted(Path(job["start"]).glob("*.zarr"), key=lambda path: int(path.stem))
    cube = Reconstruction(
        resolve(job["preset"], job["parameters"]),
        job["preset"],
        device,
        checkpoints,
        keep_last_checkpoint=True,
        bar=False,
    ).run(read_store(Path(job["snapshot"])), [read_state(file, name) for file in files])
    attrs = cube.attrs | {"peak_memory_mb": peak_memory_mb()}
    write_store(Path(job["output"]), replace(cube, attrs=attrs))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main(json.load(sys.stdin))
    except (UnprismError, KeyboardInterrupt) as error:
        print(str(error) or "the solve was interrupted", flush=True)
        sys.exit(1)
    except Exception as error:  # such as a plug-in's: the summary gets this line, the user the rest
        print(repr(error), flush=True)
        raise
