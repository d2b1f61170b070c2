"""Hashes of plain data and arrays."""

import hashlib
import json
from typing import Any

import numpy as np

KEY_DIGITS = 16


def key(*parts: Any) -> str:
    """A hash of plain data and arrays. 2 and 2.0 are the same number."""
    text = json.dumps(parts, sort_keys=True, default=_array_digest)
    canonical = json.dumps(json.loads(text, parse_float=_whole_if_possible))
    return hashlib.sha256(canonical.encode()).hexdigest()[:KEY_DIGITS]


def _whole_if_possible(digits: str) -> int | float:
    number = float(digits)
    return int(number) if number.is_integer() else number


def _array_digest(values: Any) -> list[Any]:
    array = np.ascontiguousarray(values)
    return [array.shape, array.dtype.str, hashlib.sha256(array.data).hexdigest()]
