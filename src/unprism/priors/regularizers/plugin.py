"""Any denoising function as R(x): plug-and-play."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from unprism import lookup
from unprism.errors import require
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser


@dataclass(frozen=True)
class Plugin:
    """`function(cube, sigma)` returns the denoised cube, for a scene that spans about [0, 1].

    It is a callable, or named as `module:name` or `file.py:name`. With `arrays="numpy"` cubes
    are (row, col, band) arrays; with `"torch"`, (band, row, col) tensors on the solver's device.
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
            clean = torch.as_tensor(function(given, strength)).to(cube)
            require(
                clean.shape == given.shape,
                f"the denoiser turned shape {tuple(given.shape)} into {tuple(clean.shape)}",
            )
            return basis.to_coefficients(clean if given is cube else clean.permute(2, 0, 1))

        return denoise
