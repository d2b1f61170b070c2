"""Keys that name a piece of work by all that determines its result."""

import dataclasses
import hashlib
import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from unprism.parameters import describe
from unprism.priors.regularizers.plugin import Plugin
from unprism.solvers import Settings

# The source that each step's numbers depend on. Hashing it stands in for a version number,
# which someone could forget to raise.
CODE = {
    "simulate": (
        "optics",
        "scenes",
        "io/formats.py",
        "io/read.py",
        "io/wavelengths.py",
        "api/inputs.py",
        "api/simulate.py",
        "api/capture.py",
    ),
    "solve": ("optics", "priors", "solvers", "filters.py", "api/capture.py", "api/reconstruct.py"),
    "evaluate": (
        "metrics.py",
        "report/pictures.py",
        "report/previews.py",
        "api/evaluate.py",
        "study/steps.py",
    ),
}


def key(*parts: Any) -> str:
    """A hash of plain data and arrays. 2 and 2.0 are the same number."""
    text = json.dumps(parts, sort_keys=True, default=_array_digest)
    canonical = json.loads(text, parse_int=lambda digits: repr(float(digits)), parse_float=str)
    return hashlib.sha256(json.dumps(canonical).encode()).hexdigest()[:16]


def _array_digest(values: Any) -> list[Any]:
    array = np.ascontiguousarray(values)
    return [array.shape, array.dtype.str, hashlib.sha256(array.data).hexdigest()]


@cache
def code_key(step: str) -> str:
    places = [Path(__file__).parent / place for place in CODE[step]]
    files = [file for place in places for file in (sorted(place.rglob("*.py")) or [place])]
    return key([file.read_text(encoding="utf-8") for file in files])


def module_key(place: str) -> str | None:
    """A key for the source of a user's module; None if it has no file, as in a notebook."""
    if place.startswith("unprism."):
        return "built in"
    file = getattr(sys.modules.get(place), "__file__", None)
    return key(np.fromfile(file, np.uint8)) if file and Path(file).is_file() else None


def settings_key(settings: Settings) -> str | None:
    """None where a part of the user's own cannot be told from another, such as a closure."""
    sources = []
    for part in filter(None, (settings.prior, settings.network)):
        if isinstance(part, Plugin):
            named = isinstance(part.function, str)
            place = str(part.function).rpartition(":")[0]
            sources.append(module_key(place) if named else None)
        else:
            plain = dataclasses.is_dataclass(part) and all(
                isinstance(value, str | int | float | tuple | None) for value in vars(part).values()
            )
            sources.append(module_key(type(part).__module__) if plain else None)
    return key(describe(settings), sources, code_key("solve")) if all(sources) else None
