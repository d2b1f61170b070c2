"""Regularizers R(x). Each is a frozen dataclass of its parameters, in a file of its name."""

from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from unprism.priors.basis import Basis


class Denoiser(Protocol):
    def __call__(self, noisy: Tensor, guide: Tensor) -> Tensor:
        """The prox of R at `noisy`. `guide` is the cleanest estimate so far. Change neither."""


@runtime_checkable
class Regularizer(Protocol):
    def denoiser(
        self, estimate: Tensor, strength: float, basis: Basis, random: torch.Generator
    ) -> Denoiser:
        """The denoiser for one round. All images are coefficients in `basis`.

        `strength` is the noise level to remove from a scene that spans about [0, 1].
        Draw only from `random`, a CPU generator, and keep no state between rounds:
        that is what lets a solve resume exactly.
        """


@runtime_checkable
class HasDraft(Protocol):
    def draft(self) -> Regularizer:
        """A quicker form, for the early stages of a solve, whose small errors do not last."""
