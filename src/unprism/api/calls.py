"""Simulating and reconstructing, from sources to outputs. A source is a path or an array."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray

from unprism.api.capture import capture
from unprism.api.files import Numbers, claimed, paths, read_cube
from unprism.api.geometry import GeometryRequest
from unprism.api.inputs import gather
from unprism.api.reconstruct import Reconstruction
from unprism.api.simulate import Simulation
from unprism.api.torch_defaults import torch_defaults
from unprism.data import optional_values
from unprism.errors import about
from unprism.io.outputs import write_output, write_picture
from unprism.io.read import read
from unprism.io.wavelengths import read_wavelengths
from unprism.optics import Geometry, Noise
from unprism.parameters import build, resolve
from unprism.report import pictures
from unprism.scenes.prepare import Preparation


@torch_defaults()
def simulate(
    scene: Any,
    mask: Any = None,
    output: str | Path | None = None,
    *,
    optics: str | None = None,
    step: float | None = None,
    direction: str | None = None,
    offsets: Numbers | None = None,
    bands: int | None = None,
    sigma: float | None = None,
    snr: float | None = None,
    bits: int | None = None,
    seed: int = 0,
    mask_seed: int = 0,
    crop: tuple[int, int, int, int] | None = None,
    bin: int | None = None,
    wavelengths: Numbers | None = None,
    resample: Numbers | None = None,
    normalize: str | None = None,
    variable: str | None = None,
    band_axis: int | None = None,
    mask_variable: str | None = None,
    mask_band_axis: int | None = None,
    overwrite: bool = False,
) -> xarray.Dataset:
    """The snapshot `y` of a scene, with its mask and geometry. Options are the command's."""
    preparing = {
        "crop": crop,
        "bin": bin,
        "wavelengths": wavelengths,
        "resample": resample,
        "normalize": normalize,
    }
    camera = {
        "system": optics,
        "step": step,
        "direction": direction,
        "offsets": offsets,
        "bands": bands,
    }
    simulation = Simulation(
        gather(Preparation, preparing),
        gather(GeometryRequest, camera),
        gather(Noise, {"sigma": sigma, "snr": snr, "bits": bits}),
        seed,
        mask_seed,
    )
    with claimed(output, "snapshot", paths(scene, mask), overwrite):
        aperture = None if mask is None else read(mask, "mask", mask_variable, mask_band_axis)
        snapshot = simulation.run(read_cube(scene, variable, band_axis), aperture)
        if output:
            write_output(Path(output), snapshot)
    return snapshot


@torch_defaults()
def reconstruct(
    snapshot: Any,
    mask: Any = None,
    output: str | Path | None = None,
    *,
    preset: str = "default",
    parameters: Mapping[str, Any] | None = None,
    seed: int | None = None,
    device: str = "auto",
    optics: str | None = None,
    step: float | None = None,
    direction: str | None = None,
    offsets: Numbers | None = None,
    bands: int | None = None,
    wavelengths: Numbers | None = None,
    dark: Any = None,
    saturation: float | None = None,
    variable: str | None = None,
    band_axis: int | None = None,
    mask_variable: str | None = None,
    mask_band_axis: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> xarray.Dataset:
    """The cube `x`, as (band, row, col) in the snapshot's units. Options are the command's.

    `parameters` changes the preset, as in `{"rounds": 20, "prior": my_denoiser}`. With an
    `output`, the cube and its pictures are written, and an interrupted call resumes.
    """
    camera = {
        "system": optics,
        "step": step,
        "direction": direction,
        "offsets": offsets,
        "bands": bands,
    }
    request = gather(GeometryRequest, camera)
    changes = {**(parameters or {}), **({} if seed is None else {"seed": seed})}
    views = picture_paths(Path(output)) if output else {}
    with claimed(output, "cube", paths(snapshot, mask, dark), overwrite, views) as work:
        raw = read(snapshot, "snapshot", variable, band_axis)
        aperture = None if mask is None else read(mask, "mask", mask_variable, mask_band_axis)
        listed = None if wavelengths is None else read_wavelengths(wavelengths)
        background = None if dark is None else read(dark, "dark")
        captured = capture(raw, aperture, request, background, saturation, listed)
        video = build(Geometry, captured.attrs["geometry"]).is_video
        settings = resolve(preset, changes, video)
        job = Reconstruction(
            settings, preset.lower(), device, work, bar=progress, quiet=not progress
        )
        with about(f"{raw.name} with {aperture.name}" if aperture else raw.name):
            cube = job.run(captured)
        if output:
            write_output(Path(output), cube)
            write_picture(
                views["srgb"],
                pictures.cube_picture(cube["x"].values, optional_values(cube, "wavelength"), video),
            )
            write_picture(views["fit"], pictures.fit_picture(captured, cube))
            job.discard_checkpoints(captured)
    return cube


def picture_paths(output: Path) -> dict[str, Path]:
    # Two outputs may differ only in their suffix, and must not share pictures.
    stem = output.name.removesuffix(".zarr")
    return {view: output.with_name(f"{stem}.{view}.png") for view in ("srgb", "fit")}
