"""The picture that `unprism spectrum` draws: the regions on the scene, and their spectra."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from PIL import Image

from unprism.data import Raster
from unprism.report.figures import as_picture, plot_spectrum, scene_and_plot
from unprism.spectra import Curve, Region

if TYPE_CHECKING:
    import xarray


def spectra_plot(
    cube: Raster, regions: Sequence[Region], spectra: "xarray.Dataset", reference: Curve | None
) -> Image.Image:
    figure, scene, plot, axis = scene_and_plot(cube)
    for index, region in enumerate(regions):
        label = str(region)
        if reference:
            label += f": {spectra['angle'].values[index]:.1f}° from the reference"
        std = spectra["std"].values[index] if "std" in spectra else None
        colour = plot_spectrum(plot, axis, spectra["mean"].values[index], std, label)
        corner = region.left - 0.5, region.top - 0.5
        size = region.right - region.left, region.bottom - region.top
        scene.add_patch(Rectangle(corner, *size, fill=False, edgecolor=colour, linewidth=2))
    if reference:
        _draw_reference(plot, spectra, reference)
    for label_text in plot.legend().get_texts():
        label_text.set_parse_math(False)  # a file's name may hold dollar signs
    return as_picture(figure)


def _draw_reference(plot: Axes, spectra: "xarray.Dataset", reference: Curve) -> None:
    """A spectrometer has units of its own, so its curve is scaled to the nearest region."""
    nearest = spectra.isel(region=int(np.argmin(np.nan_to_num(spectra["angle"].values, nan=180))))
    mean, sampled = nearest["mean"].values, spectra["reference"].values
    shared = np.isfinite(mean) & np.isfinite(sampled)
    (scale,), *_ = np.linalg.lstsq(sampled[shared, None], mean[shared])
    plot.set_xlim(plot.get_xlim())
    low, high = plot.get_xlim()
    inside = (low <= reference.wavelengths) & (reference.wavelengths <= high)
    plot.plot(
        reference.wavelengths[inside],
        scale * reference.values[inside],
        color="black",
        linewidth=1,
        zorder=1,
        label=f"reference {Path(reference.name).name}, × {scale:.3g}",
    )
