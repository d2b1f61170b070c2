"""Text files and YAML."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from unprism.errors import InputError, require
from unprism.limits import MAX_TEXT_BYTES


def read_text(path: Path) -> str:
    try:
        require(
            path.stat().st_size <= MAX_TEXT_BYTES, f"it is past the limit of {MAX_TEXT_BYTES} bytes"
        )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(str(error.strerror).lower()) from error
    except UnicodeDecodeError as error:
        raise InputError("it is not UTF-8 text; save it as UTF-8") from error


def parse_yaml(text: str) -> Any:
    """YAML 1.2, as DVC reads it: `1e-3` is a number, and a repeated key is an error."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f"line {mark.line + 1}: " if mark else ""
        raise InputError(f"{line}not valid YAML: {getattr(error, 'problem', error)}") from error
