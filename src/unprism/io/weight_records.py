"""The record of how weights were trained, which their safetensors file holds."""

import json
from pathlib import Path
from typing import Any

import safetensors

from unprism.errors import InputError

RECORD = "unprism"


def read_record(path: Path) -> dict[str, Any]:
    """Empty if unprism did not write the file."""
    try:
        with safetensors.safe_open(path, "np") as stored:
            record: dict[str, Any] = json.loads((stored.metadata() or {}).get(RECORD, "{}"))
    except (safetensors.SafetensorError, ValueError) as error:
        raise InputError(f"{path}: it is damaged ({error})") from error
    return record
