"""The methods, on tensors. They know no paths and never see a ground truth."""

from unprism.solvers.methods import Gap, InnerAdmm, NestedAdmm, NetworkAlone, Settings
from unprism.solvers.presets import PRESETS, VIDEO_PRESETS
from unprism.solvers.result import Result
from unprism.solvers.solver import Solver
from unprism.solvers.state import State

__all__ = [
    "PRESETS",
    "VIDEO_PRESETS",
    "Gap",
    "InnerAdmm",
    "NestedAdmm",
    "NetworkAlone",
    "Result",
    "Settings",
    "Solver",
    "State",
]
