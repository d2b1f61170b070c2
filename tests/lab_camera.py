"""A lab's camera, drawn by SciPy on a grid finer than its pixels, without any of unprism's code."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

FINE, DARK = 3, 200


@dataclass(frozen=True)
class LabCamera:
    """Drawn with later bands moving right, and then turned to `direction`."""

    direction: str = "right"
    size: int = 64  # of the mask
    spread: float = 22.0  # px from 450 to 650 nm
    rotation: float = 1.0  # degrees, of the sensor against the optics
    blur: float = 0.5  # at 550 nm; it grows by half towards the ends
    cell: float = 2.0  # px
    corner: tuple[int, int] = (9, 14)  # of the mask at 450 nm

    @property
    def sensor(self):
        return self.size + 20, self.size + int(self.spread) + 30

    def move(self, wavelength):
        """Down and right. A glass prism, with a term that three frames cannot pin down."""

        def bend(nm):
            return (450 / nm) ** 2 + 0.1 * (450 / nm) ** 4

        along = self.spread * (bend(wavelength) - bend(450)) / (bend(650) - bend(450))
        angle = np.radians(self.rotation)
        return along * np.sin(angle), along * np.cos(angle)

    @staticmethod
    def response(wavelength):
        return np.exp(-(((wavelength - 570) / 130) ** 2))

    @cached_property
    def mask(self):
        """On the fine grid at 450 nm, with vignetting."""
        rows, cols = (np.indices(np.multiply(self.sensor, FINE)) + 0.5) / FINE
        rows, cols = rows - self.corner[0] - self.size / 2, cols - self.corner[1] - self.size / 2
        angle = np.radians(self.rotation)
        v = rows * np.cos(angle) - cols * np.sin(angle) + self.size / 2
        u = rows * np.sin(angle) + cols * np.cos(angle) + self.size / 2
        cells = np.random.default_rng(1).random((self.size, self.size)) < 0.5
        index = [(w / self.cell).astype(int).clip(0, self.size - 1) for w in (v, u)]
        inside = (v >= 0) & (v < self.size) & (u >= 0) & (u < self.size)
        vignetting = 1 - 0.7 * (rows**2 + cols**2) / self.size**2
        return (cells[tuple(index)] * inside * vignetting).astype(np.float32)

    def _through_optics(self, light, wavelength):
        sigma = self.blur * (1 + 0.5 * ((wavelength - 550) / 100) ** 2)
        moved = ndimage.shift(light, np.multiply(self.move(wavelength), FINE), order=1)
        blurred = ndimage.gaussian_filter(moved, sigma * FINE)
        return blurred.reshape(self.sensor[0], FINE, -1, FINE).mean((1, 3))

    def _read_out(self, light, seed):
        pattern = np.random.default_rng(2).normal(DARK, 8, light.shape)
        pattern[3, 5] = pattern[40, 50] = 9000
        random = np.random.default_rng(seed)
        counts = random.poisson(light.clip(min=0)) + pattern + random.normal(0, 4, light.shape)
        return self.turned(counts).astype(np.uint16)

    def turned(self, pictures):
        flipped = pictures[..., ::-1] if self.direction in ("left", "up") else pictures
        return flipped.swapaxes(-1, -2) if self.direction in ("down", "up") else flipped

    def dark(self):
        return np.stack([self._read_out(np.zeros(self.sensor), seed) for seed in range(4)], -1)

    def frame(self, wavelength):
        light = self._through_optics(self.mask, wavelength) * self.response(wavelength)
        return self._read_out(20000 * light, int(wavelength))

    def snapshot(self, reflectance, seed=0):
        """`reflectance(wavelength)` is a number, or a picture of the sensor's size at 450 nm."""
        wavelengths = np.linspace(450, 650, 2 * int(self.spread))
        lamp = np.linspace(1.15, 0.8, self.mask.shape[0])[:, None]
        light = np.zeros(self.sensor)
        for wavelength in wavelengths:
            scene = np.kron(reflectance(wavelength) * np.ones(self.sensor), np.ones((FINE, FINE)))
            lit = (self.mask * scene * lamp).astype(np.float32)
            light += self._through_optics(lit, wavelength) * self.response(wavelength)
        return self._read_out(40000 * light / len(wavelengths), 1000 + seed)
