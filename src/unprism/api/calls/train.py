from pathlib import Path
from typing import Any

from unprism.api.calls import Numbers, Source
from unprism.errors import require


def train(
    *cubes: Source,
    output: str | Path,
    mask: Source = None,
    start: str | Path | None = None,
    updates: int | None = None,
    seed: int = 0,
    device: str = "auto",
    optics: str | None = None,
    step: float | None = None,
    direction: str | None = None,
    offsets: Numbers | None = None,
    bands: int | None = None,
    wavelengths: Numbers | None = None,
    crop: tuple[int, int, int, int] | None = None,
    bin: int | None = None,
    resample: Numbers | None = None,
    variable: str | None = None,
    band_axis: int | None = None,
    mask_variable: str | None = None,
    mask_band_axis: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Adapt the prior's weights to your own cubes, your own camera, or both.

    With no cubes, mask or start, it trains from nothing, as the shipped weights were.

    Args:
        cubes: Scenes like those that you will capture. Without them, scenes are generated.
        output: Where to write the weights: a .safetensors file. An interrupted training resumes
            when it is repeated.
        mask: Your camera's coded aperture. Without it, cameras are generated.
        start: Weights to adapt, in place of the shipped ones.
        updates: How many snapshots to learn from: by default 1500, or 4000 from nothing.
        seed: The seed of the training's random numbers.
        device: Where to compute: auto, cpu, cuda or cuda:N.
        optics: The kind of camera: cassi (one disperser, the default) or dual (two).
        step: How many pixels each band lands from the one before. The default is 2.
        direction: Which way later bands move: right (the default), left, up or down.
        offsets: Each band's move in pixels, in place of an even step.
        bands: How many bands the camera has, where no cubes or per-band mask tell.
        wavelengths: The wavelengths of the cubes' bands in nm, if their files lack them.
        crop: Use only this part of each cube: top, left, height and width, in pixels.
        bin: Shrink the cubes by averaging squares with this many pixels a side.
        resample: Interpolate the cubes to these wavelengths, in nm.
        variable: The cube's name, in files that hold several arrays.
        band_axis: Which axis of a cube's array counts the bands: 0, 1 or 2.
        mask_variable: The mask's name, in a file that holds several arrays.
        mask_band_axis: Which axis of a per-band mask counts the bands: 0, 1 or 2.
        overwrite: Replace an existing output even if unprism did not write it.
        progress: Show a progress bar on a terminal.

    Returns:
        The record that the file holds: what it was trained on, and the error along the way.
    """
    from unprism.api.files import claimed, paths, read_cube
    from unprism.api.geometry import GeometryRequest
    from unprism.api.inputs import checked
    from unprism.api.torch_defaults import torch_defaults
    from unprism.api.training_recipe import TrainingRecipe
    from unprism.io.read import read
    from unprism.scenes.prepare import Preparation

    require(output, "give an output, such as lab.safetensors")
    inputs = paths(*cubes, mask, start)
    with torch_defaults(), claimed(output, "weights", inputs, overwrite) as checkpoints:
        assert checkpoints
        preparation = checked(
            Preparation, crop=crop, bin=bin, wavelengths=wavelengths, resample=resample
        )
        request = checked(
            GeometryRequest,
            system=optics,
            step=step,
            direction=direction,
            offsets=offsets,
            bands=bands,
        )
        job, record = TrainingRecipe(preparation, request, updates, seed).job(
            (read_cube(cube, variable, band_axis) for cube in cubes),
            None if mask is None else read(mask, "mask", mask_variable, mask_band_axis),
            None if start is None else Path(start),
            device,
        )
        return job.run(Path(output), checkpoints, record, bar=progress, quiet=not progress)
