"""Training-free reconstruction for snapshot spectral cameras."""

from typing import TYPE_CHECKING, Any

from unprism.errors import InputError, MismatchError, SolveError, UnprismError

if TYPE_CHECKING:
    from unprism.api.public import evaluate, load, reconstruct, show, simulate

__all__ = [
    "InputError",
    "MismatchError",
    "SolveError",
    "UnprismError",
    "evaluate",
    "load",
    "reconstruct",
    "show",
    "simulate",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` is quick and the solvers need only torch and numpy."""
    if name not in __all__:
        raise AttributeError(f"module 'unprism' has no attribute {name!r}")
    from unprism.api import public

    return getattr(public, name)
