"""Parameters that change from round to round."""

import math

from unprism.errors import require

# One value, or the first and the last round's with a constant ratio in between.
Schedule = float | tuple[float, float]


def value_at(schedule: Schedule, progress: float) -> float:
    start, end = schedule if isinstance(schedule, tuple) else (schedule, schedule)
    return float(start if start == end else start * (end / start) ** progress)


def require_positive(name: str, schedule: Schedule, or_zero: bool = False) -> None:
    values = schedule if isinstance(schedule, tuple) else (schedule,)
    positive = all(0 < value < math.inf for value in values)
    require(positive or (or_zero and not any(values)), f"{name} must be positive, not {schedule}")
