"""What is known of one view's camera so far."""

from dataclasses import dataclass, field

from torch import Tensor

from unprism.optics.bench import Bench


@dataclass(frozen=True, eq=False)
class Calibration:
    """In the solver's units. A checkpoint stores each tensor as an array."""

    pose: Tensor  # how the mask has moved since it was photographed: see optics.warp
    dark: Tensor  # one number: the level that the detector reads without light
    variance: Tensor  # of noise and model error, at each detector pixel
    held_out_error: Tensor | None = None  # y - Hx on held-out pixels, before they joined the fit
    hot: Tensor | None = None  # the pixels that a fit has shown to be hot
    bench: Bench = field(default_factory=Bench)
    exposure: float = 1.0  # over the first shot's
