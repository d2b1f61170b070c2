"""Choosing the device, and keeping its memory fast."""

import ctypes
import os
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from unprism.errors import InputError, SolveError, require

# From glibc's malloc.h, with the values that a process which uses large arrays settles on.
M_MXFAST, M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = 1, -1, -3
USUAL = {M_MXFAST: 128, M_TRIM_THRESHOLD: 64 << 20, M_MMAP_THRESHOLD: 32 << 20}
# Without fast bins, small freed blocks merge and do not fence the large ones apart. Blocks over
# the threshold still go back to the kernel: the gaps that they leave would double a solve's memory.
KEEP_FREED = USUAL | {M_MXFAST: 0, M_TRIM_THRESHOLD: -1}
# What a plain RuntimeError says when torch, the CUDA runtime or its libraries get no memory.
FAILED_ALLOCATION = (
    "DefaultCPUAllocator: can't allocate memory",
    "DefaultCPUAllocator: not enough memory",
    "std::bad_alloc",
    "CUDA error: out of memory",
    "_STATUS_ALLOC_FAILED",
)
# Work on more values than this is split on a CPU, which bounds its temporaries and costs no time.
VALUES_A_PART = 1_400_000
LESS_MEMORY = "crop or bin the input, lower subspace.rank, or use the preset fast"
_reusing_memory = ContextVar("reusing_memory", default=False)


def choose_device(name: str = "auto") -> torch.device:
    """`auto` takes the first card that this torch can compute on, and else the CPU."""
    if name == "auto":
        return _first_working_device()
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}") from error
    present = device.type == "cuda" and (device.index or 0) < torch.cuda.device_count()
    require(device.type == "cpu" or present, f"device {name!r} is not available here")
    fault = card_fault(device) if present else None
    require(not fault, f"torch {torch.__version__} cannot use device {name!r}: {fault}")
    return device


def _first_working_device() -> torch.device:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    numbered = [f"cuda:{index}" for index in range(count)]
    faults = []
    for name in ["cuda", *numbered] if count else []:  # the caller's current card comes first
        faults.append(card_fault(torch.device(name)))
        if not faults[-1]:
            return torch.device(name)
    if faults:
        warnings.warn(
            f"solving on the CPU, since torch {torch.__version__} cannot use the GPU: {faults[0]}",
            stacklevel=3,
        )
    return torch.device("cpu")


def card_fault(device: torch.device) -> str | None:
    """Why a kernel does not run on this card, if it does not.

    torch calls CUDA available even if it was built without kernels for the card's architecture.
    """
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


def part_count(values: int, device: torch.device) -> int:
    """Into how many parts to split work on so many values. A card is quickest with one."""
    return -(-values // VALUES_A_PART) if device.type == "cpu" else 1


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
    is_outermost = not _reusing_memory.get()  # a batch keeps it from one solve to the next
    libc = _glibc() if is_outermost else None
    token = _reusing_memory.set(True)
    for option in KEEP_FREED.items() if libc else ():
        libc.mallopt(*option)  # type: ignore[union-attr]
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
        raise SolveError(f"the solve ran out of memory; {LESS_MEMORY}") from error
    finally:
        _reusing_memory.reset(token)
        if libc:
            for option in USUAL.items():
                libc.mallopt(*option)
            libc.malloc_trim(0)


def release_gaps(cube: torch.Tensor) -> None:
    """Between the parts of a large solve, whose cubes cannot use what smaller blocks have left."""
    large = cube.nbytes >= USUAL[M_MMAP_THRESHOLD]
    if large and cube.device.type == "cpu" and (libc := _glibc()):
        libc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _is_out_of_memory(error: Exception) -> bool:
    named = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return named or any(words in str(error) for words in FAILED_ALLOCATION)
