"""Detector noise for simulated snapshots."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unprism.errors import require

# The shot noise of caiyuanhao1998/MST: its quantum efficiency, and its exposure times the bands.
EFFICIENCY, EXPOSURE = 0.4, 2.4


@dataclass(frozen=True)
class Noise:
    """Gaussian noise by `sigma` or by `snr` in dB, or shot noise at `bits`; none by default."""

    sigma: float | None = None
    snr: float | None = None
    bits: int | None = None

    def __post_init__(self) -> None:
        given = sum(value is not None for value in (self.sigma, self.snr, self.bits))
        require(given <= 1, "give one of sigma, snr and bits")
        require(self.sigma is None or self.sigma >= 0, "sigma must not be negative")
        require(self.snr is None or abs(self.snr) <= 200, "snr must lie within ±200 dB")
        require(self.bits is None or 1 <= self.bits <= 32, "bits must lie between 1 and 32")

    def apply(self, y: Tensor, bands: int, peak: float, seed: int) -> tuple[Tensor, float]:
        """The noisy snapshot of a scene that spans [0, peak], and the noise's rms."""
        random, clean = np.random.RandomState(seed), y.double().numpy()
        if self.bits is not None:
            counts = 2**self.bits * EXPOSURE / bands / peak
            photons = np.rint(clean.clip(min=0) * counts / EFFICIENCY).astype(np.int64)
            noisy = random.binomial(photons, EFFICIENCY) / counts
            sigma = float(np.sqrt((1 - EFFICIENCY) * clean.clip(min=0).mean() / counts))
        else:
            sigma = self.sigma or 0.0
            if self.snr is not None:
                sigma = float(np.sqrt(np.mean(clean**2))) * 10 ** (-self.snr / 20)
            noisy = clean + sigma * random.standard_normal(clean.shape)
        return torch.from_numpy(noisy).float(), sigma
