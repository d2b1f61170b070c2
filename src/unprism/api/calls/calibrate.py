from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from unprism.api.calls import Numbers, Source
from unprism.errors import require

if TYPE_CHECKING:
    import xarray


def calibrate(
    pictures: Source | Sequence[Source],
    output: str | Path | None = None,
    *,
    lines: Numbers | None = None,
    mask: Source = None,
    dark: Source = None,
    white: Source = None,
    saturation: float | None = None,
    step: float | None = None,
    span: Numbers | None = None,
    wavelengths: Numbers | None = None,
    direction: str | None = None,
    offsets: Numbers | None = None,
    bands: int | None = None,
    preset: str | None = None,
    device: str = "auto",
    variable: str | None = None,
    band_axis: int | None = None,
    mask_variable: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> "xarray.Dataset":
    """Measure a camera once, so that its snapshots need no other file and no search.

    Args:
        pictures: Frames of the evenly lit mask, each at one wavelength, as the sensor took them.
            Or snapshots of any scenes, with the mask's photograph.
        output: Where to write the camera file: .zarr. A picture to check it by goes beside it.
        lines: The frames' wavelengths in nm, in their order, unless their names or files say.
        mask: A photograph of the coded aperture. With it, the pictures are snapshots.
        dark: A dark frame, or a stack of them. It is subtracted here, and from every snapshot.
        white: A snapshot of a white target that fills the view. Cubes are then reflectance.
        saturation: Leave out the snapshots' pixels whose raw value is this or more.
        step: How many pixels each band lands from the one before. The default is 2.
        span: For frames: the shortest and the longest wavelength that reach the sensor, in nm.
            The default is the frames' own range.
        wavelengths: The bands' wavelengths in nm. With frames, they place the bands.
        direction: For snapshots: which way later bands move: right (the default), left, up or down.
        offsets: For snapshots: each band's move in pixels, in place of an even step.
        bands: For snapshots: how many bands there are, where the sizes leave it open.
        preset: For snapshots: the method that solves each. The default is fast.
        device: Where to solve snapshots: auto, cpu, cuda or cuda:N.
        variable: The pictures' name, in files that hold several arrays.
        band_axis: Which axis of a stack counts the frames: 0, 1 or 2.
        mask_variable: The mask's name, in a file that holds several arrays.
        overwrite: Replace an existing picture even if unprism did not write it.
        progress: Show a progress bar on a terminal.

    Returns:
        The camera, which `reconstruct` takes as `camera`.
    """
    from unprism.api.camera.frames import Bands, camera_from_frames, labelled_frames
    from unprism.api.camera.pooling import camera_from_snapshots
    from unprism.api.camera.record import flat_field
    from unprism.api.camera.white import with_white
    from unprism.api.files import claimed, paths
    from unprism.api.geometry import GeometryRequest
    from unprism.api.inputs import checked
    from unprism.api.torch_defaults import torch_defaults
    from unprism.io.lists import read_numbers
    from unprism.io.outputs import write_picture
    from unprism.io.read import read
    from unprism.io.stores import write_store
    from unprism.io.wavelengths import in_nanometres, read_wavelengths
    from unprism.parameters import resolve

    sources = list(pictures) if isinstance(pictures, list | tuple) else [pictures]
    require(sources, "give the frames or the snapshots to calibrate from")
    views = {"check": check_picture_path(Path(output))} if output else {}
    inputs = paths(*sources, mask, dark, white)
    with torch_defaults(), claimed(output, "camera", inputs, overwrite, views):
        rasters = [read(source, "snapshot", variable, band_axis) for source in sources]
        background = None if dark is None else read(dark, "dark")
        target = None if white is None else read(white, "snapshot")
        if mask is not None or rasters[0].mask is not None:
            _refuse("frames of the mask", lines=lines, span=span)
            camera = camera_from_snapshots(
                rasters,
                None if mask is None else read(mask, "mask", mask_variable),
                checked(
                    GeometryRequest, step=step, direction=direction, offsets=offsets, bands=bands
                ),
                resolve(preset or "fast", {"calibration.bench": True}),
                device,
                background,
                saturation,
                None if wavelengths is None else read_wavelengths(wavelengths),
                progress,
            )
        else:
            _refuse("snapshots", direction=direction, offsets=offsets, bands=bands, preset=preset)
            wanted = checked(Bands, step=step, span=span, wavelengths=wavelengths)
            listed = None if lines is None else in_nanometres(read_numbers(lines))
            camera = camera_from_frames(labelled_frames(rasters, listed), background, wanted)
        if target:
            camera = with_white(camera, target, saturation)
        dataset = camera.dataset()
        if output:
            from unprism.report.camera_picture import camera_picture

            terms = camera.record.flat_field
            field = flat_field(terms, camera.mask.shape[1:]) if terms else None
            picture = camera_picture(dataset, [target] if target else rasters, field)
            write_store(Path(output), dataset)
            write_picture(views["check"], picture)
    return dataset


def check_picture_path(output: Path) -> Path:
    return output.with_suffix(".check.png")


def _refuse(kind: str, **options: object) -> None:
    for name, value in options.items():
        require(value is None, f"{name} applies only when calibrating from {kind}")
