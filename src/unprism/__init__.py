"""Training-free reconstruction for snapshot spectral cameras."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unprism.errors import InputError, MismatchError, SolveError, UnprismError

if TYPE_CHECKING:
    from unprism.api.calls import reconstruct, simulate
    from unprism.api.evaluate import evaluate
    from unprism.api.viewing import load, show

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

_MODULES = {
    "simulate": "calls",
    "reconstruct": "calls",
    "evaluate": "evaluate",
    "load": "viewing",
    "show": "viewing",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` is quick and the solvers need only torch and numpy."""
    if name not in _MODULES:
        raise AttributeError(f"module 'unprism' has no attribute {name!r}")
    return getattr(import_module(f"unprism.api.{_MODULES[name]}"), name)
