"""The page that `unprism show` draws."""

import math
from collections.abc import Sequence

from PIL import Image

from unprism.data import Array, Raster
from unprism.errors import require
from unprism.report.figures import WIDTH, as_picture, plot_spectrum, scene_and_plot
from unprism.report.pictures import encode, sheet, white_level

MOST_BANDS, COLUMNS = 32, 8


def overview(cube: Raster, std: Array | None, points: Sequence[tuple[int, int]]) -> Image.Image:
    top, bands = _spectra(cube, std, points), _band_sheet(cube)
    page = Image.new("RGB", (WIDTH, top.height + bands.height), "white")
    page.paste(top)
    page.paste(bands, ((WIDTH - bands.width) // 2, top.height))
    return page


def _spectra(cube: Raster, std: Array | None, points: Sequence[tuple[int, int]]) -> Image.Image:
    _, rows, cols = cube.values.shape
    points = points or [(rows * k // 4, cols * k // 4) for k in (1, 2, 3)]
    figure, scene, plot, axis = scene_and_plot(cube)
    for row, col in points:
        require(
            0 <= row < rows and 0 <= col < cols, f"point {row},{col} is outside {rows} x {cols}"
        )
        spread = None if std is None else std[:, row, col]
        colour = plot_spectrum(
            plot, axis, cube.values[:, row, col], spread, f"row {row}, col {col}"
        )
        scene.plot(col, row, "o", color=colour, markeredgecolor="white")
    plot.legend()
    return as_picture(figure)


def _band_sheet(cube: Raster) -> Image.Image:
    bands, rows, cols = cube.values.shape
    shown, white = range(0, bands, math.ceil(bands / MOST_BANDS)), white_level(cube.values)
    zoom = (WIDTH // COLUMNS - 4) / max(rows, cols)
    size = max(1, round(cols * zoom)), max(1, round(rows * zoom))
    known = cube.wavelengths
    labels = [f"band {k}" if known is None else f"{known[k]:.1f} nm" for k in shown]
    return sheet([encode(cube.values[k], white).resize(size) for k in shown], labels, COLUMNS)
