from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unprism.api.calls import Numbers, Shots, Source
from unprism.errors import about

if TYPE_CHECKING:
    import xarray


def reconstruct(
    snapshot: Source,
    mask: Source = None,
    output: str | Path | None = None,
    *,
    camera: Source = None,
    also: Shots | None = None,
    side: Source = None,
    response: Source = None,
    preset: str = "default",
    parameters: Mapping[str, Any] | None = None,
    weights: str | Path | None = None,
    uncertainty: bool = False,
    seed: int | None = None,
    device: str = "auto",
    dark: Source = None,
    saturation: float | None = None,
    optics: str | None = None,
    step: float | None = None,
    direction: str | None = None,
    offsets: Numbers | None = None,
    bands: int | None = None,
    wavelengths: Numbers | None = None,
    variable: str | None = None,
    band_axis: int | None = None,
    mask_variable: str | None = None,
    mask_band_axis: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> "xarray.Dataset":
    """Recover the spectral cube from a snapshot.

    What you leave out about the optics is taken from a stored snapshot's record, or else found
    from the snapshot and the mask.

    Args:
        snapshot: The camera's picture. Raw counts are fine.
        mask: A photograph of the coded aperture. A simulated snapshot brings its own.
        output: Where to write the cube: .zarr, .mat, .npy, .tif or .hdr (ENVI). Pictures are
            written beside it, and an interrupted solve resumes when it is repeated.
        camera: A camera file from `unprism calibrate`, in place of the mask and the optics.
        also: Another shot of the same scene, and its mask. May be repeated, for up to 8 shots in
            all. In Python, a list of such pairs.
        side: An ordinary grey or RGB picture of the same scene, of any size.
        response: The side camera's curves: a text file with wavelengths, and a column for each
            channel. Without it, they are estimated.
        preset: The method, from quick to good: live, fast, default or best; untrained, which uses
            no shipped weights; or a baseline: paper, gap-tv, admm-tv or dip.
        parameters: Changes to the preset, as in `{"rounds": 20, "prior": my_denoiser}`.
        weights: A file from `unprism train`, in place of the shipped weights.
        uncertainty: Add error bars: `x_std`, the standard deviation of each value of `x`. The
            solve then takes up to twice as long.
        seed: The seed of the solver's random numbers.
        device: Where to compute: auto, cpu, cuda or cuda:N.
        dark: A dark frame to subtract from the snapshot. A stack of them is averaged.
        saturation: Leave out pixels whose raw value is this or more. Without it, a clipping
            level is looked for in the snapshot.
        optics: The kind of camera: cassi (one disperser, the default), dual (two), or video.
        step: How many pixels each band lands from the one before. The default is 2, unless the
            snapshot clearly shows another.
        direction: Which way later bands move: right (the default), left, up or down.
        offsets: Each band's move in pixels, in place of an even step.
        bands: How many bands there are, where the sizes of snapshot and mask leave it open.
        wavelengths: The bands' wavelengths in nm. They label the cube and give true colours.
        variable: The snapshot's name, in a file that holds several arrays.
        band_axis: Which axis of a stack of video snapshots counts the shots: 0, 1 or 2.
        mask_variable: The mask's name, in a file that holds several arrays.
        mask_band_axis: Which axis of a per-band mask counts the bands: 0, 1 or 2.
        overwrite: Replace an existing output even if unprism did not write it.
        progress: Show a progress bar on a terminal.

    Returns:
        The cube `x`, as (band, row, col) in the snapshot's units, with a record of the solve.
    """
    from unprism.api.camera.captures import capture_with, require_no_optics
    from unprism.api.camera.file import read_camera
    from unprism.api.capture import capture
    from unprism.api.captured_views import read_views, view_sources
    from unprism.api.files import claimed, paths
    from unprism.api.geometry import GeometryRequest
    from unprism.api.inputs import checked
    from unprism.api.own_weights import with_weights
    from unprism.api.reconstruct import Reconstruction
    from unprism.api.torch_defaults import torch_defaults
    from unprism.data import optional_values
    from unprism.io.outputs import write_output, write_picture
    from unprism.io.read import read
    from unprism.io.wavelengths import read_wavelengths
    from unprism.optics import Geometry
    from unprism.parameters import build, resolve
    from unprism.report.pictures import cube_picture, fit_picture

    changes = {**(parameters or {}), **({} if seed is None else {"seed": seed})}
    pictures = picture_paths(Path(output)) if output else {}
    also = () if also is None else also
    inputs = paths(snapshot, mask, dark, camera, *view_sources(also, side, response))
    with (
        torch_defaults(),
        claimed(output, "cube", inputs, overwrite, pictures, uncertainty) as checkpoints,
    ):
        request = checked(
            GeometryRequest,
            system=optics,
            step=step,
            direction=direction,
            offsets=offsets,
            bands=bands,
        )
        raw = read(snapshot, "snapshot", variable, band_axis)
        aperture = None if mask is None else read(mask, "mask", mask_variable, mask_band_axis)
        listed = None if wavelengths is None else read_wavelengths(wavelengths)
        background = None if dark is None else read(dark, "dark")
        layout = variable, mask_variable, mask_band_axis
        views = read_views(snapshot, raw, also, side, response, *layout)
        if camera is None:
            captured = capture(raw, aperture, request, background, saturation, listed)
        else:
            require_no_optics(mask, request)
            captured = capture_with(read_camera(camera), raw, background, saturation, listed)
        captured = views.added_to(captured, aperture, background, saturation)
        video = build(Geometry, captured.attrs["geometry"]).is_video
        settings = resolve(preset, changes, video)
        if weights is not None:
            settings = with_weights(settings, weights)
        job = Reconstruction(
            settings,
            preset.lower(),
            device,
            checkpoints,
            uncertainty=uncertainty,
            bar=progress,
            quiet=not progress,
        )
        with about(f"{raw.name} with {aperture.name}" if aperture else raw.name):
            cube = job.run(captured)
        if output:
            write_output(Path(output), cube)
            srgb = cube_picture(cube["x"].values, optional_values(cube, "wavelength"), video)
            write_picture(pictures["srgb"], srgb)
            write_picture(pictures["fit"], fit_picture(captured, cube))
            job.discard_checkpoints(captured)
    return cube


def picture_paths(output: Path) -> dict[str, Path]:
    # Two outputs may differ only in their suffix, and must not share pictures.
    stem = output.name.removesuffix(".zarr")
    return {view: output.with_name(f"{stem}.{view}.png") for view in ("srgb", "fit")}
