"""Choosing the device, and keeping its memory fast."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from unprism.errors import InputError, SolveError, require

# From glibc's malloc.h, with the values that a process which uses large arrays settles on.
M_MXFAST, M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = 1, -1, -3, -4
USUAL = {M_MXFAST: 128, M_TRIM_THRESHOLD: 64 << 20, M_MMAP_THRESHOLD: 32 << 20, M_MMAP_MAX: 65536}
# Without fast bins, small freed blocks merge and do not fence the large ones apart.
KEEP_FREED = {M_MXFAST: 0, M_TRIM_THRESHOLD: -1, M_MMAP_MAX: 0}
LESS_MEMORY = "crop or bin the input, lower subspace.rank, or use the preset fast"


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}") from error
    present = device.type == "cuda" and (device.index or 0) < torch.cuda.device_count()
    require(device.type == "cpu" or present, f"device {name!r} is not available here")
    return device


def require_memory(needed: float) -> None:
    """Refuse what cannot fit, since the system would end the process without a word."""
    if hasattr(os, "sysconf"):
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if needed > installed:
            sizes = f"about {needed / 1e9:.0f} GB, and this machine has {installed / 1e9:.0f} GB"
            raise SolveError(f"the solve needs {sizes}; {LESS_MEMORY}")


@contextmanager
def solver_memory() -> Iterator[None]:
    """Reuse freed memory for the length of a solve, and explain running out of it.

    glibc hands large freed blocks back to the kernel, so each new cube-sized tensor would be
    faulted in page by page. That costs more than the arithmetic on it.
    """
    libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    for option in KEEP_FREED.items() if libc else ():
        libc.mallopt(*option)  # type: ignore[union-attr]
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "memory" not in str(error).lower():
            raise
        raise SolveError(f"the solve ran out of memory; {LESS_MEMORY}") from error
    finally:
        if libc:
            for option in USUAL.items():
                libc.mallopt(*option)
            libc.malloc_trim(0)


def peak_memory_mb() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's getrusage would count the parent's memory too
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    import resource  # not on Windows, where only studies need this

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
