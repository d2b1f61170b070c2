"""A result's attributes to and from those of NetCDF, which are only numbers and text."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from unprism.io.attributes import text

# The attribute that names those which are written as JSON.
AS_JSON = "unprism_json"
# NetCDF 3 has no integers wider than 32 bits.
WIDEST_INTEGER = 2**31 - 1


def flattened(attrs: Mapping[str, Any]) -> dict[str, Any]:
    encoded = {name: json.dumps(value) for name, value in attrs.items() if _needs_json(value)}
    return {**attrs, **encoded, AS_JSON: json.dumps(list(encoded))} if encoded else dict(attrs)


def restored(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Undoes `flattened`. Any other attributes come back as they are."""
    if AS_JSON not in attrs:
        return dict(attrs)
    plain = {name: _as_python(value) for name, value in attrs.items()}
    encoded = json.loads(plain.pop(AS_JSON))
    return {name: json.loads(value) if name in encoded else value for name, value in plain.items()}


def _needs_json(value: Any) -> bool:
    if value is None or isinstance(value, dict | bool):
        return True
    return isinstance(value, int) and abs(value) > WIDEST_INTEGER


def _as_python(value: Any) -> Any:
    """Libraries give a number as a NumPy scalar or an array of one, and may give text as bytes."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return text(value) if isinstance(value, bytes) else value
