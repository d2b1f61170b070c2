"""Any denoising function as R(x): plug-and-play."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from unprism import lookup
from unprism.errors import require
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser


@dataclass(frozen=True)
class Plugin:
    """`function(cube, sigma)` returns the denoised cube, for a scene that spans about [0, 1].

    It is a callable, or named as `module:name` or `file.py:name`. With `arrays="numpy"` cubes
    are (row, col, band) arrays; with `"torch"`, (band, row, col) tensors on the solver's device,
    or for a `torch.nn.Module`, of the type and on the device of its weights.
    """

    function: str | Callable[[Any, float], Any]
    arrays: Literal["numpy", "torch"] = "numpy"

    def __post_init__(self) -> None:
        require(callable(self.load()), f"{self.function!r} is not a function")

    def load(self) -> Any:
        named = isinstance(self.function, str)
        return lookup.find(str(self.function), __package__) if named else self.function

    def denoiser(
        self, estimate: Tensor, strength: float, basis: Basis, random: torch.Generator
    ) -> Denoiser:
        function = self.load()

        def denoise(noisy: Tensor, guide: Tensor) -> Tensor:
            cube = basis.to_cube(noisy).clone()
            given = cube if self.arrays == "torch" else cube.permute(1, 2, 0).cpu().numpy()
            returned = _call(function, given, strength, noisy.requires_grad)
            if not isinstance(returned, Tensor):
                returned = torch.from_numpy(np.array(returned))  # a flipped view needs a copy
            # The copy is an ordinary tensor, even if the function ran in inference mode.
            clean = (returned if noisy.requires_grad else returned.detach()).to(cube, copy=True)
            require(
                clean.shape == given.shape,
                f"the denoiser turned shape {tuple(given.shape)} into {tuple(clean.shape)}",
            )
            return basis.to_coefficients(clean if given is cube else clean.permute(2, 0, 1))

        return denoise


def _call(function: Any, cube: Any, sigma: float, differentiable: bool) -> Any:
    """A network gets the cube in its weights' type and on their device."""
    owner = getattr(function, "__self__", function)
    weights = list(owner.parameters()) if isinstance(owner, nn.Module) else []
    if weights and isinstance(cube, Tensor) and weights[0].is_floating_point():
        cube = cube.to(weights[0])
    made_for_inference = any(weight.is_inference() for weight in weights)
    try:
        with torch.inference_mode(made_for_inference), torch.set_grad_enabled(differentiable):
            return function(cube, sigma)
    except RuntimeError as error:
        if "does not require grad" not in str(error):
            raise
    # The function takes gradients of its own, as a gradient-step denoiser does.
    with torch.enable_grad():
        return function(cube, sigma)
