"""Keeps a solve quick on a machine whose cores are busy with other work.

After each operation, OpenMP's threads spin for milliseconds as they wait for each other. That
is fastest on an idle machine. On a busy one they spend their turn on a core waiting for a thread
that has none. Fewer threads would help, but the number of threads decides the order of sums, and
so a cube's last bits. How threads wait changes no result.

GNU OpenMP reads its spin count only as it loads. But it spins just 100 times while the process
has more OpenMP threads than CPUs (see GOMP_SPINCOUNT in its manual). So sleeping teams of threads
are kept for as long as other work competes for the cores.
"""

import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch

THREADS = Path("/proc/self/task")
SECONDS_BETWEEN_LOOKS = 0.1
# The cores are busy if, for this share of the time, a thread was ready but had no core.
BUSY_SHARE = 0.2
# Spinning resumes after so many calm looks in a row.
CALM_LOOKS = 10
# torch splits an operation on this many values among its threads.
PARALLEL_VALUES = 1 << 17


@contextmanager
def yielding_to_other_work() -> Iterator[None]:
    """Inside, torch's threads sleep instead of spinning whenever they compete for cores."""
    if torch.get_num_threads() == 1 or not THREADS.is_dir():
        yield
        return
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(done,), name="unprism-load", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(done: threading.Event) -> None:
    calm = CALM_LOOKS
    with ExitStack() as teams:
        for share in _waiting_shares(done):
            if share > BUSY_SHARE and calm >= CALM_LOOKS:
                teams.enter_context(sleeping_teams())
            calm = 0 if share > BUSY_SHARE else calm + 1
            if calm == CALM_LOOKS:
                teams.close()


def _waiting_shares(done: threading.Event) -> Iterator[float]:
    """Until `done`, the largest share of the time between looks that a thread had no core."""
    before, began = _seconds_waited(), time.perf_counter()
    while not done.wait(SECONDS_BETWEEN_LOOKS):
        waited, now = _seconds_waited(), time.perf_counter()
        waits = [seconds - before.get(thread, 0) for thread, seconds in waited.items()]
        yield max(waits, default=0) / (now - began)
        before, began = waited, now


def _seconds_waited() -> dict[str, float]:
    """By each of this process's threads, in Linux's run queues, if the kernel tells."""
    waited = {}
    for thread in THREADS.iterdir():
        with suppress(OSError, IndexError):  # a thread may have ended since it was listed
            waited[thread.name] = int((thread / "schedstat").read_text().split()[1]) / 1e9
    return waited


@contextmanager
def sleeping_teams() -> Iterator[None]:
    """More OpenMP threads than CPUs. A Python thread that uses torch has a team until it ends."""
    released = threading.Event()

    def lead_team() -> None:
        torch.ones(PARALLEL_VALUES)
        released.wait()

    workers, cpus = torch.get_num_threads() - 1, len(os.sched_getaffinity(0))
    # The solve's own team counts too.
    count = math.ceil(cpus / workers) - 1
    with ExitStack() as leaders:
        for _ in range(count):
            leader = threading.Thread(target=lead_team, name="unprism-team", daemon=True)
            with suppress(RuntimeError):  # the system may allow no more threads
                leader.start()
                leaders.callback(leader.join)
        leaders.callback(released.set)
        yield
