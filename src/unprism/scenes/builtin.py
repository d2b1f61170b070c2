"""Generated scenes, with edges, texture, shading and spectra like those of paints and dyes."""

from collections.abc import Callable

import numpy as np

from unprism.data import Array, Raster
from unprism.errors import require
from unprism.limits import check_size

PREFIX = "builtin:"


class _Canvas:
    def __init__(self, size: int, bands: int, seed: int) -> None:
        self.random = np.random.RandomState(seed)
        self.wavelengths = np.linspace(450, 650, bands)
        self.row, self.col = np.meshgrid(*[(np.arange(size) + 0.5) / size] * 2, indexing="ij")
        self.cube = np.zeros((bands, size, size), np.float32)

    def pigment(self, hue: float) -> Array:
        """A reflectance: a peak for blues and greens, and for hues past 0.5 an absorption edge."""
        draw, at = self.random.uniform, self.wavelengths
        if hue < 0.5:
            shape = np.exp(-(((at - 450 - 190 * hue) / draw(30, 55)) ** 2))
        else:
            shape = 1 / (1 + np.exp((510 + 200 * (hue - 0.5) - at) / draw(9, 18)))
        return np.asarray(
            draw(0.04, 0.12) + draw(0.5, 0.8) * shape + 0.02 * np.sin(at / 17 + draw(0, 6))
        )

    def grain(self, cycles: float) -> Array:
        """A random field of unit rms, with about this many cycles across the picture."""
        waves = self.random.normal(0, cycles, (24, 2))
        phases = self.random.uniform(0, 2 * np.pi, 24)
        down = np.exp(2j * np.pi * self.row[:, :1] * waves[:, 0] + 1j * phases)
        across = np.exp(2j * np.pi * waves[:, 1:] * self.col[:1])
        return np.asarray((down @ across).real / np.sqrt(12))

    def paint(
        self, depth: Array, spectrum: Array, shading: Array, gloss: Array | None = None
    ) -> None:
        """Cover the pixels where `depth` is positive, with an edge one pixel wide."""
        cover = np.clip(depth * len(depth) + 0.5, 0, 1)
        inside = cover > 0
        light = spectrum[:, None] * shading[inside] + (0 if gloss is None else gloss[inside])
        self.cube[:, inside] += cover[inside] * (light - self.cube[:, inside])

    def backdrop(self, level: float, texture: float) -> None:
        shading = level * (1.2 - 0.6 * self.col + 0.2 * self.row) * (1 + texture * self.grain(5))
        self.paint(np.ones_like(shading), 0.8 + 0.2 * self.pigment(0.6), shading)


def _spheres(canvas: _Canvas) -> None:
    canvas.backdrop(0.2, 0.08)
    places = [
        (0.3, 0.28, 0.2),
        (0.27, 0.72, 0.17),
        (0.58, 0.55, 0.2),
        (0.76, 0.22, 0.15),
        (0.8, 0.82, 0.12),
    ]
    for (row, col, radius), hue in zip(places, (0.95, 0.08, 0.55, 0.4, 0.78), strict=True):
        down, across = (canvas.row - row) / radius, (canvas.col - col) / radius
        distance = np.hypot(down, across)
        canvas.cube *= 1 - 0.5 * np.exp(-(np.hypot(down - 0.3, across - 0.3) ** 4))
        facing = 0.77 * np.sqrt(np.clip(1 - distance**2, 0, 1)) - 0.45 * (down + across)
        shading = (0.15 + 0.85 * facing.clip(0)) * (1 + 0.03 * canvas.grain(14))
        canvas.paint(
            (1 - distance) * radius, canvas.pigment(hue), shading, 0.3 * facing.clip(0) ** 60
        )


def _chart(canvas: _Canvas) -> None:
    canvas.backdrop(0.1, 0.03)
    down = canvas.row + 0.08 * (canvas.col - 0.5)
    across = canvas.col - 0.08 * (canvas.row - 0.5)
    light = 1.05 - 0.7 * ((down - 0.4) ** 2 + (across - 0.4) ** 2)
    for index, hue in enumerate(canvas.random.permutation(np.linspace(0, 1, 12))):
        reach = np.maximum(
            abs(down - 0.16 - 0.22 * (index // 4)), abs(across - 0.17 - 0.22 * (index % 4))
        )
        canvas.paint(0.09 - reach, canvas.pigment(hue), light * (1 + 0.02 * canvas.grain(10)))
    bars = 0.5 + 0.4 * np.tanh(3 * np.sin(2 * np.pi * (4 * across + 7 * across**2)))
    strip = np.minimum(0.08 - abs(down - 0.84), 0.42 - abs(across - 0.5))
    canvas.paint(strip, np.full(len(canvas.cube), 0.8), light * bars)


def _leaves(canvas: _Canvas) -> None:
    canvas.backdrop(0.08, 0.2)
    for _ in range(22):
        row, col, angle, hue = canvas.random.uniform(0, 1, 4)
        turned = (canvas.row - row + 1j * (canvas.col - col)) * np.exp(1j * np.pi * angle)
        along, off = turned.real, turned.imag
        veins = 1 + 0.12 * np.sin(110 * (along - abs(off))) - 0.3 * np.exp(-((off / 0.006) ** 2))
        shading = canvas.random.uniform(0.55, 0.9) * (1 + 2.5 * off) * veins
        canvas.paint(0.085 - 1.6 * along**2 - abs(off), canvas.pigment(0.3 + 0.6 * hue**2), shading)


PAINTERS: dict[str, Callable[[_Canvas], None]] = {
    "spheres": _spheres,
    "chart": _chart,
    "leaves": _leaves,
}


def builtin_scene(name: str, size: int = 192, bands: int = 28) -> Raster:
    require(name in PAINTERS, f"there is no built-in scene {name!r}; use {', '.join(PAINTERS)}")
    check_size((bands, size, size))
    canvas = _Canvas(size, bands, list(PAINTERS).index(name))
    PAINTERS[name](canvas)
    cube = canvas.cube.clip(min=0)
    return Raster(cube / cube.max(), PREFIX + name, canvas.wavelengths)
