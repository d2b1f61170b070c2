"""A regularizer: a quadratic penalty on fine detail, whose prox is a blur."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unprism.filters import blur
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser


@dataclass(frozen=True)
class Smooth:
    reach: float = 4.0

    def denoiser(
        self, estimate: Tensor, strength: float, basis: Basis, random: torch.Generator
    ) -> Denoiser:
        return lambda noisy, guide: blur(noisy, 0.5 + self.reach * strength)
