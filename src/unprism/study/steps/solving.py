"""The rules `init_dip` and `solve`."""

import time

from unprism.api.capture import measurements
from unprism.api.own_weights import learnt_prior, with_weights
from unprism.api.reconstruct import Reconstruction
from unprism.api.trained_on import trained_scenes
from unprism.api.views import measured_arrays
from unprism.errors import about
from unprism.io.atomic import exclusive, staged
from unprism.io.checkpoints import read_state, write_state
from unprism.io.stores import read_store, write_store
from unprism.keys import key
from unprism.solvers import Settings, Solver
from unprism.study import CHECKPOINTS
from unprism.study.gpus import reserved_device
from unprism.study.memory import PeakMemory
from unprism.study.runs import Run


def write_start(run: Run) -> None:
    """The solver's first state for each exposure of the snapshot. Always on the CPU."""
    settings = _settings(run)
    with staged(run.start) as folder, about(run.snapshot.source.path):
        for index, measurement in enumerate(measurements(read_store(run.snapshot.path))):
            began = time.perf_counter()
            state = Solver(measurement, settings).start()
            write_state(folder / f"{index}.zarr", state, time.perf_counter() - began, run.name)


def solve(run: Run, device: str) -> None:
    """Needs a process of its own, or the peak memory would count other jobs."""
    assert run.solve
    settings, checkpoints = _settings(run), CHECKPOINTS / run.name
    # A solve that outlived a killed Snakemake may still be at work; then its result is resumed.
    lock = exclusive(checkpoints / "lock", run.name, wait=True)
    with reserved_device(device) as reserved, PeakMemory() as memory:
        files = sorted(run.start.glob("*.zarr"), key=lambda path: int(path.stem))
        starts = (read_state(file, run.name) for file in files)
        snapshot = read_store(run.snapshot.path)
        cube = Reconstruction(
            settings,
            run.solve.preset,
            reserved,
            checkpoints,
            uncertainty=run.solve.uncertainty,
            keep_last_checkpoint=True,
            bar=False,
        ).run(snapshot, starts)
    # Unlike the snapshot's name, this key stays the same when only the code has changed.
    measurement = key(measured_arrays(snapshot))
    cube.attrs |= {"peak_memory_mb": memory.megabytes, "measurement": measurement}
    if (prior := learnt_prior(settings)) and prior.weights:
        cube.attrs["trained_scenes"] = trained_scenes(prior.weights)
    write_store(run.cube, cube)
    lock.release()


def _settings(run: Run) -> Settings:
    assert run.solve
    settings = run.solve.settings
    return with_weights(settings, run.training.weights) if run.training else settings
