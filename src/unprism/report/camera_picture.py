"""The picture by which to check a camera file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from unprism.data import Array, Raster, optional_values
from unprism.report.figures import as_picture
from unprism.report.pictures import white_level

if TYPE_CHECKING:
    import xarray

# The side of the square that shows the mask's cells.
CLOSE_UP = 48
# Smaller differences, in pixels, should look as flat as they are.
LEAST_RANGE = 0.5


def camera_picture(
    camera: "xarray.Dataset", pictures: Sequence[Raster], flat_field: Array | None
) -> Image.Image:
    """`pictures` show where light falls on the sensor."""
    figure = Figure((15, 7), 100, layout="constrained")
    (sensor, mask, close_up, field), (dispersion, lateral, blur, response) = figure.subplots(2, 4)
    _draw_crop(sensor, camera, pictures)
    values = camera["mask"].values.reshape(-1, *camera["mask"].shape[-2:])[0]
    top, left = (max(side - CLOSE_UP, 0) // 2 for side in values.shape)
    for axes, title in (mask, "mask"), (close_up, "its middle, with any blur undone"):
        axes.imshow(values, "gray", vmin=0, vmax=white_level(values))
        axes.set_title(title)
    close_up.set(xlim=(left, left + CLOSE_UP), ylim=(top + CLOSE_UP, top))

    record = camera.attrs["camera"]
    _plot_bands(dispersion, camera, "offset", record["offsets"], "where each band lands (px)")
    _plot_bands(lateral, camera, "lateral", record["lateral"], "drift across the dispersion (px)")
    _plot_bands(blur, camera, "blur", record["blur"], "blur (px)")
    dispersion.legend(fontsize="small")
    for text in dispersion.get_legend().get_texts():
        text.set_parse_math(False)  # a file's name may hold dollar signs
    if flat_field is None:
        field.set_axis_off()
        response.set_axis_off()
    else:
        figure.colorbar(field.imshow(flat_field))
        field.set_title("flat field")
        _plot_bands(response, camera, "response", record["response"], "response to white")
        response.set_ylim(bottom=0)
    return as_picture(figure)


def _draw_crop(axes: Axes, camera: "xarray.Dataset", pictures: Sequence[Raster]) -> None:
    crop = camera.attrs["crop"]
    light = np.nan_to_num(np.mean([picture.values.mean(0) for picture in pictures], 0))
    is_cropped = light.shape == (crop["height"], crop["width"])
    corner = (-0.5, -0.5) if is_cropped else (crop["left"] - 0.5, crop["top"] - 0.5)
    axes.imshow(light, "gray", vmax=white_level(light))
    axes.add_patch(Rectangle(corner, crop["width"], crop["height"], fill=False, edgecolor="C1"))
    axes.set_title(f"the crop; later bands move {camera.attrs['geometry']['direction']}")


def _plot_bands(
    axes: Axes, camera: "xarray.Dataset", name: str, values: list[float], title: str
) -> None:
    """The camera's values as a line, and as dots those that it was fitted to."""
    wavelengths = optional_values(camera, "wavelength")

    def place(bands: Array) -> Array:
        if wavelengths is None:
            return bands
        inner = bands.astype(int).clip(0, len(wavelengths) - 2)
        return wavelengths[inner] + (bands - inner) * np.diff(wavelengths)[inner]

    lit = camera.attrs["camera"]["first_band"] + np.arange(len(values))
    axes.plot(place(lit), values, color="black", linewidth=1, label="camera file")
    for source, measured in camera.attrs["measured"].items():
        if name in measured:
            size = 12 if source == "frames" else 4
            axes.plot(place(np.array(measured["band"])), measured[name], ".", ms=size, label=source)
    low, high = axes.get_ylim()
    if name != "response" and high - low < LEAST_RANGE:
        axes.set_ylim((low + high - LEAST_RANGE) / 2, (low + high + LEAST_RANGE) / 2)
    axes.set(title=title, xlabel="band" if wavelengths is None else "wavelength (nm)")
