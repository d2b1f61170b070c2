"""File names with fields, such as out/{name}.mat."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from unprism.errors import require

FIELD = re.compile(r"\{(\w+)\}")


def filled(pattern: str | Path, values: Mapping[str, object]) -> Path:
    """Other braces stay as they are, and so do those in a value. No value adds a folder."""

    def text(field: re.Match[str]) -> str:
        if field[1] not in values:
            return field[0]
        return re.sub(r"[/\\\0]|^\.+$", "_", str(values[field[1]]))

    return Path(FIELD.sub(text, str(pattern)))


def require_distinct(outputs: Sequence[Path], origins: Sequence[str], advice: str) -> None:
    """Letter case does not count, as on many file systems."""
    first: dict[str, int] = {}
    for index, output in enumerate(outputs):
        earlier = first.setdefault(str(output).casefold(), index)
        require(
            earlier == index,
            f"{origins[earlier]} and {origins[index]} would both be written to {output}; {advice}",
        )
