"""Stated limits, checked from headers and configs before anything is allocated."""

import math
from collections.abc import Sequence

from unprism.errors import require

MAX_VALUES = 2**30
MAX_BANDS = 4096
MAX_RUNS = 100_000
MAX_SHOTS = 8  # of one scene
MAX_TEXT_BYTES = 2**20


def check_size(shape: Sequence[int]) -> None:
    size = " x ".join(map(str, shape))
    require(math.prod(shape) <= MAX_VALUES, f"{size} is past the limit of {MAX_VALUES:,} values")


def check_shot_count(count: int) -> None:
    require(count <= MAX_SHOTS, f"{count} shots of one scene are past the limit of {MAX_SHOTS}")
