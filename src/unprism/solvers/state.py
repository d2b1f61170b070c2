"""All that a solve carries from one round to the next."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass(frozen=True, eq=False)
class State:
    """The solve after `round` rounds. Its tensors are never written to again.

    Cubes are in the solver's units: times `scale`, they are in the snapshot's. Each round's
    random numbers follow from the seed and the round's number, so that is the random state.

    x, output, b   the estimate, T_Θ(e) and the outer scaled dual
    v              the inner scaled dual (for GAP, the accumulated snapshot)
    mean           the running mean of inner iterates
    theta, adam    the network's weights, and Adam's two moments, flattened
    noise          the estimated variance of noise and model error at each detector pixel
    dark           the level that the detector reads without light
    pose           how the mask was moved: see optics.warp
    held_out_error y - Hx on held-out pixels, from before they joined the fit
    """

    round: int
    scale: float
    tensors: dict[str, Tensor]
    history: list[dict[str, float]] = field(default_factory=list)
