"""Gives each solve a GPU to itself."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

import torch
from filelock import FileLock

from unprism.devices import card_fault, choose_device
from unprism.errors import SolveError, UnprismError
from unprism.io.atomic import exclusive
from unprism.study import WORK

SECONDS_BETWEEN_TRIES = 0.2


@contextmanager
def reserved_device(wanted: str) -> Iterator[str]:
    """The name of the device to solve on. No other solve of this study has it, if it is a GPU."""
    kind, count = choose_device(wanted).type, torch.cuda.device_count()
    assigned_by_slurm = "SLURM_JOB_ID" in os.environ and count == 1
    if kind != "cuda" or assigned_by_slurm:
        yield kind
        return
    index, lock = claim_gpu(count)
    try:
        yield f"cuda:{index}"
    finally:
        lock.release()


def claim_gpu(count: int) -> tuple[int, FileLock]:
    """Wait for one of this process's `count` GPUs to be free, of those that torch can use."""
    # The study's folder may be shared between hosts, and a process may see only some of the cards.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = visible.split(",")[:count] if visible else map(str, range(count))
    names = [quote(f"{socket.gethostname()}-{card.strip()}", safe="") for card in cards]
    faults: dict[int, str] = {}
    while True:
        for index in (index for index in range(len(names)) if index not in faults):
            try:
                lock = exclusive(WORK / f"gpu-{names[index]}.lock", "the GPU")
            except UnprismError:
                continue
            # Tried only once it is ours, since trying a card takes some of its memory.
            if not (fault := card_fault(torch.device("cuda", index))):
                return index, lock
            lock.release()
            faults[index] = fault
        if len(faults) == len(names):
            raise SolveError(f"torch {torch.__version__} cannot use any GPU: {faults[0]}")
        time.sleep(SECONDS_BETWEEN_TRIES)
