"""The page that `unprism show` draws."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from unprism.data import Raster
from unprism.errors import require
from unprism.report.pictures import encode, sheet, srgb, white_level

WIDTH, MOST_BANDS, COLUMNS = 1200, 32, 8


def overview(cube: Raster, points: Sequence[tuple[int, int]]) -> Image.Image:
    top, bands = _spectra(cube, points), _band_sheet(cube)
    page = Image.new("RGB", (WIDTH, top.height + bands.height), "white")
    page.paste(top)
    page.paste(bands, ((WIDTH - bands.width) // 2, top.height))
    return page


def _spectra(cube: Raster, points: Sequence[tuple[int, int]]) -> Image.Image:
    bands, rows, cols = cube.values.shape
    points = points or [(rows * k // 4, cols * k // 4) for k in (1, 2, 3)]
    figure = Figure((WIDTH / 100, 5), 100, layout="constrained")
    picture, plot = figure.subplots(1, 2)
    colour = srgb(cube.values, cube.wavelengths)
    colour.thumbnail((WIDTH, WIDTH))
    picture.imshow(colour, extent=(-0.5, cols - 0.5, rows - 0.5, -0.5))
    axis = np.arange(bands) if cube.wavelengths is None else cube.wavelengths
    for row, col in points:
        require(
            0 <= row < rows and 0 <= col < cols, f"point {row},{col} is outside {rows} x {cols}"
        )
        (line,) = plot.plot(axis, cube.values[:, row, col], label=f"row {row}, col {col}")
        picture.plot(col, row, "o", color=line.get_color(), markeredgecolor="white")
    plot.set(xlabel="band" if cube.wavelengths is None else "wavelength (nm)", ylabel="value")
    plot.legend()
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba()))


def _band_sheet(cube: Raster) -> Image.Image:
    bands, rows, cols = cube.values.shape
    shown, white = range(0, bands, math.ceil(bands / MOST_BANDS)), white_level(cube.values)
    zoom = (WIDTH // COLUMNS - 4) / max(rows, cols)
    size = max(1, round(cols * zoom)), max(1, round(rows * zoom))
    known = cube.wavelengths
    labels = [f"band {k}" if known is None else f"{known[k]:.1f} nm" for k in shown]
    return sheet([encode(cube.values[k], white).resize(size) for k in shown], labels, COLUMNS)
