"""Snapshots from benches with flaws, made with SciPy and none of unprism's own optics."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

MARGIN = 16


@dataclass(frozen=True)
class Flaws:
    """Of a camera whose owner believes that it moves each band by exactly 2 px to the right."""

    step: float = 2.0
    bow: float = 0.0  # px by which the middle band is off
    tilt: float = 0.0  # degrees
    continuous: bool = False
    blur: float = 0.0  # sigma, in the snapshot and the photograph
    moved: tuple[float, float] = (0.0, 0.0)  # px down and right
    level: float = 0.0  # in the photograph
    spare: tuple[int, int] = (0, 0)  # columns kept or cut at each side
    hot: float = 0.0  # the share of pixels that read up to 3 times the brightest honest one
    snr: float = 40.0
    photons: float = 0.0  # at the brightest pixel, for shot noise
    # The solver has no model of the rest.
    ripple: float = 0.0  # px by which a bent mask has moved, differently in each place
    stuck: float = 0.0  # the share of the mask's cells that have changed since the photograph
    gamma: float = 1.0  # of the detector
    glare: float = 0.0  # the share of the light that is scattered widely
    jitter: float = 0.0  # rms px by which each band is off

    def shoot(self, cube: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The snapshot of a (band, row, col) cube, and the mask's photograph."""
        random, (bands, rows, cols) = np.random.default_rng(0), cube.shape
        photograph = ndimage.gaussian_filter(mask, self.blur) + self.level
        if any(self.moved) or self.ripple:
            row, col = np.indices(mask.shape)
            bend = self.ripple * np.sin(col / 20), self.ripple * np.cos(row / 9 + col / 31)
            source = row - self.moved[0] + bend[0], col - self.moved[1] + bend[1]
            mask = ndimage.map_coordinates(mask, source, mode="nearest").clip(0, 1)
        mask = np.where(random.random(mask.shape) < self.stuck, 1 - mask, mask)

        width = cols + 2 * (bands - 1)
        y, jitter = np.zeros((rows, width + 2 * MARGIN)), random.normal(0, self.jitter, bands)
        parts = {-0.5: 0.25, 0: 0.5, 0.5: 0.25} if self.continuous else {0: 1}
        for band in range(bands):
            light = np.pad(cube[band] * mask, ((0, 0), (MARGIN, width - cols + MARGIN)))
            along = band / (bands - 1)
            for part, share in parts.items():
                right = self.step * (band + part) + 4 * self.bow * along * (1 - along)
                move = np.tan(np.radians(self.tilt)) * right, right + jitter[band]
                y += share * ndimage.shift(light, move, order=1, mode="grid-constant")
        y = ndimage.gaussian_filter(y, self.blur)
        y += self.glare * (ndimage.gaussian_filter(y, 12) - y)
        y = y[:, MARGIN - self.spare[0] : MARGIN + width + self.spare[1]]
        y = y.max() * (y.clip(min=0) / y.max()) ** (1 / self.gamma)
        if self.photons:
            y = random.poisson(y / y.max() * self.photons) * y.max() / self.photons
        y += random.normal(0, np.sqrt(np.mean(y**2)) * 10 ** (-self.snr / 20), y.shape)
        y = np.where(random.random(y.shape) < self.hot, y.max() * random.uniform(1, 3, y.shape), y)
        return y.astype("float32"), photograph.astype("float32")
