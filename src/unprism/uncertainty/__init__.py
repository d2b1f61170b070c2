"""The standard deviation of each value of a finished solve. It never sees a ground truth.

Most of the error lies where H cannot see, so it does not show in the residual. Two short solves
probe for it, and a model with a few fitted exponents turns what they find into error bars.
"""

from torch import Tensor

from unprism.solvers import Solver, State
from unprism.solvers.inner import Tick, no_tick
from unprism.uncertainty.model import standard_deviation
from unprism.uncertainty.probes import gather_evidence, probe_steps, require_supported

__all__ = ["error_bars", "probe_steps", "require_supported"]


def error_bars(solver: Solver, finished: State, tick: Tick = no_tick) -> Tensor:
    """In the shape and the units of the result's cube."""
    std = standard_deviation(gather_evidence(solver, finished, tick))
    return solver.look.as_cube(std) * finished.scale
