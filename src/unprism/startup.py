"""A quicker start and exit for the processes that unprism owns."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the collector off what is imported inside: searching torch's objects takes a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def preload(module: str) -> None:
    """Import now, as a lasting import, what a function is about to import for itself."""
    with lasting_imports():
        import_module(module)
