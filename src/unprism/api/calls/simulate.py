from pathlib import Path
from typing import TYPE_CHECKING

from unprism.api.calls import Numbers, Source

if TYPE_CHECKING:
    import xarray


def simulate(
    scene: Source,
    mask: Source = None,
    output: str | Path | None = None,
    *,
    mask_seed: int = 0,
    optics: str | None = None,
    step: float | None = None,
    direction: str | None = None,
    offsets: Numbers | None = None,
    bands: int | None = None,
    sigma: float | None = None,
    snr: float | None = None,
    bits: int | None = None,
    seed: int = 0,
    wavelengths: Numbers | None = None,
    crop: tuple[int, int, int, int] | None = None,
    bin: int | None = None,
    resample: Numbers | None = None,
    normalize: str | None = None,
    variable: str | None = None,
    band_axis: int | None = None,
    mask_variable: str | None = None,
    mask_band_axis: int | None = None,
    overwrite: bool = False,
) -> "xarray.Dataset":
    """Make the snapshot that a camera would take of a scene.

    Args:
        scene: A cube, or builtin:spheres, builtin:chart or builtin:leaves.
        mask: The coded aperture. Without it, a random binary mask is drawn.
        output: Where to write the snapshot: .zarr, .mat, .npy, .tif or .hdr (ENVI).
        mask_seed: The seed of the random mask.
        optics: The kind of camera: cassi (one disperser, the default), dual (two), or video.
        step: How many pixels each band lands from the one before. The default is 2.
        direction: Which way later bands move: right (the default), left, up or down.
        offsets: Each band's move in pixels, in place of an even step.
        bands: For video, how many frames go into one snapshot.
        sigma: Add Gaussian noise with this standard deviation, in the snapshot's units.
        snr: Add Gaussian noise at this signal-to-noise ratio, in dB.
        bits: Add the shot noise of a detector with this bit depth.
        seed: The seed of the noise.
        wavelengths: The wavelengths of the scene's bands in nm, if its file lacks them.
        crop: Use only this part of the scene: top, left, height and width, in pixels.
        bin: Shrink the scene by averaging squares with this many pixels a side.
        resample: Interpolate the scene to these wavelengths, in nm.
        normalize: max (the default) divides the scene by its maximum; none keeps its units.
        variable: The scene's name, in a file that holds several arrays.
        band_axis: Which axis of the scene's array counts the bands: 0, 1 or 2.
        mask_variable: The mask's name, in a file that holds several arrays.
        mask_band_axis: Which axis of a per-band mask counts the bands: 0, 1 or 2.
        overwrite: Replace an existing output even if unprism did not write it.

    Returns:
        The snapshot `y`, with its mask and geometry.
    """
    from unprism.api.files import claimed, paths, read_cube
    from unprism.api.geometry import GeometryRequest
    from unprism.api.inputs import checked
    from unprism.api.simulate import Simulation
    from unprism.api.torch_defaults import torch_defaults
    from unprism.io.outputs import write_output
    from unprism.io.read import read
    from unprism.optics import Noise
    from unprism.scenes.prepare import Preparation

    with torch_defaults(), claimed(output, "snapshot", paths(scene, mask), overwrite):
        preparation = checked(
            Preparation,
            crop=crop,
            bin=bin,
            wavelengths=wavelengths,
            resample=resample,
            normalize=normalize,
        )
        request = checked(
            GeometryRequest,
            system=optics,
            step=step,
            direction=direction,
            offsets=offsets,
            bands=bands,
        )
        noise = checked(Noise, sigma=sigma, snr=snr, bits=bits)
        simulation = Simulation(preparation, request, noise, seed, mask_seed)
        aperture = None if mask is None else read(mask, "mask", mask_variable, mask_band_axis)
        snapshot = simulation.run(read_cube(scene, variable, band_axis), aperture)
        if output:
            write_output(Path(output), snapshot)
    return snapshot
