"""The errors that unprism raises on purpose."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class UnprismError(Exception):
    """A failure that the user can act on; commands print it without a traceback."""


class InputError(UnprismError, ValueError):
    """A file, array or parameter that cannot be used."""


class MismatchError(InputError):
    """A snapshot that was not taken through the given mask and optics."""


class SolveError(UnprismError):
    """A solve that diverged or ran out of memory."""


class BatchError(UnprismError):
    """Raised at the end of a batch in which a capture failed. `outcomes` has all its captures."""

    def __init__(self, message: str, outcomes: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.outcomes = list(outcomes)


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put the name of a file or config key in front of any error raised on purpose inside."""
    try:
        yield
    except UnprismError as error:
        raise type(error)(f"{subject}: {error}") from error
