"""The nested ADMM, on tensors. It knows no paths and never sees a ground truth."""

from unprism.solvers.nested import Solver
from unprism.solvers.presets import PRESETS, VIDEO_PRESETS
from unprism.solvers.problem import Measurement
from unprism.solvers.settings import Settings
from unprism.solvers.state import State

__all__ = ["PRESETS", "VIDEO_PRESETS", "Measurement", "Settings", "Solver", "State"]
