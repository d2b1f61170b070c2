"""`simulate` and `reconstruct` as `import unprism` offers them. Commands spare xarray's import."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import xarray

from unprism.api import calls
from unprism.data import Bundle

P = ParamSpec("P")


def _as_dataset(function: Callable[P, Bundle]) -> Callable[P, xarray.Dataset]:
    @wraps(function, assigned=("__name__", "__doc__"))
    def converted(*arguments: P.args, **options: P.kwargs) -> xarray.Dataset:
        return function(*arguments, **options).to_xarray()

    converted.__qualname__ = function.__name__  # so that a process pool can find it
    return converted


simulate, reconstruct = _as_dataset(calls.simulate), _as_dataset(calls.reconstruct)
