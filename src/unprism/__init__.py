"""Reconstruction for snapshot spectral cameras, with no training data from its user."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unprism.errors import BatchError, InputError, MismatchError, SolveError, UnprismError

if TYPE_CHECKING:
    from unprism.api.calls.calibrate import calibrate
    from unprism.api.calls.evaluate import evaluate
    from unprism.api.calls.load import load
    from unprism.api.calls.reconstruct import reconstruct
    from unprism.api.calls.reconstruct_batch import reconstruct_batch
    from unprism.api.calls.show import show
    from unprism.api.calls.simulate import simulate
    from unprism.api.calls.spectrum import spectrum
    from unprism.api.calls.train import train
    from unprism.api.calls.view import view

__all__ = [
    "BatchError",
    "InputError",
    "MismatchError",
    "SolveError",
    "UnprismError",
    "calibrate",
    "evaluate",
    "load",
    "reconstruct",
    "reconstruct_batch",
    "show",
    "simulate",
    "spectrum",
    "train",
    "view",
]


def __getattr__(name: str) -> Any:
    """Import on first use. Every module runs this file, and would else depend on the whole API."""
    if name not in __all__:
        raise AttributeError(f"module 'unprism' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.calls.{name}"), name)


def __dir__() -> list[str]:
    return list(__all__)
