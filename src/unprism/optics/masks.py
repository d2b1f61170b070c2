"""Seeded masks."""

import numpy as np
import torch
from torch import Tensor


def random_mask(shape: tuple[int, ...], seed: int = 0, open_fraction: float = 0.5) -> Tensor:
    """A binary mask. NumPy's legacy generator is used because its stream never changes."""
    draws = np.random.RandomState(seed).random_sample(shape)
    return torch.from_numpy(draws < open_fraction).float()
