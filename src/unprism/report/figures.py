"""What the still pictures of spectra share: the scene in colour, beside a plot along its bands."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.typing import ColorType
from PIL import Image

from unprism.data import Array, Raster
from unprism.report.pictures import srgb
from unprism.spectra import DEVIATIONS_IN_90_PERCENT

WIDTH = 1200


def scene_and_plot(cube: Raster) -> tuple[Figure, Axes, Axes, Array]:
    """The figure, its two axes, and where each band lies along the plot."""
    bands, rows, cols = cube.values.shape
    figure = Figure((WIDTH / 100, 5), 100, layout="constrained")
    scene, plot = figure.subplots(1, 2)
    colour = srgb(cube.values, cube.wavelengths)
    colour.thumbnail((WIDTH, WIDTH))
    scene.imshow(colour, extent=(-0.5, cols - 0.5, rows - 0.5, -0.5))
    plot.set(xlabel="band" if cube.wavelengths is None else "wavelength (nm)", ylabel="value")
    return figure, scene, plot, np.arange(bands) if cube.wavelengths is None else cube.wavelengths


def plot_spectrum(
    plot: Axes, axis: Array, values: Array, std: Array | None, label: str
) -> ColorType:
    """Draw a spectrum with any interval around it, and return its colour."""
    (line,) = plot.plot(axis, values, ".-", label=label)
    if std is not None:
        reach = DEVIATIONS_IN_90_PERCENT * std
        plot.fill_between(
            axis, values - reach, values + reach, color=line.get_color(), alpha=0.2, lw=0
        )
        plot.set_title("shaded: 90% intervals", loc="right", fontsize="medium")
    return line.get_color()


def as_picture(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba()))
