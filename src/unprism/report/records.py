"""What a solve recorded beside its cube, as plain data for a page or for scores.json."""

import math
from collections.abc import Mapping
from typing import Any

from unprism.data import Array

HISTORY = "history_"
FINDINGS = ("preset", "seconds", "fit", "alignment", "bench", "verdict")


def solve_record(attrs: Mapping[str, Any], histories: Mapping[str, Array]) -> dict[str, Any]:
    """The fit's figures are repeated at the top, where a study's table takes them from."""
    history = {
        name.removeprefix(HISTORY): [
            float(f"{value:.4g}") if math.isfinite(value) else None for value in values
        ]
        for name, values in histories.items()
    }
    findings = {name: attrs[name] for name in FINDINGS if name in attrs}
    return findings | attrs.get("fit", {}) | {"history": history}
