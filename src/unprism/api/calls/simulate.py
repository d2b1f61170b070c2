from pathlib import Path
from typing import TYPE_CHECKING

from unprism.api.calls import Numbers, Source
from unprism.errors import require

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
    shots: int = 1,
    side: str | None = None,
    sigma: float | None = None,
    snr: float | None = None,
    bits: int | None = None,
    seed: int = 0,
    true_step: float | None = None,
    bow: float | None = None,
    tilt: float | None = None,
    continuous: bool = False,
    blur: float | None = None,
    end_blur: float | None = None,
    mask_shift: Numbers | None = None,
    mask_level: float | None = None,
    spare: Numbers | None = None,
    hot_pixels: float | None = None,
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
        shots: How many shots to take, up to 8. The mask slides on between them.
        side: Add a side camera's picture. grey and rgb are registered and linear, with a known
            response. photo is RGB of another size, turned, at 8 bits, with an unknown one.
        sigma: Add Gaussian noise with this standard deviation, in the snapshot's units.
        snr: Add Gaussian noise at this signal-to-noise ratio, in dB.
        bits: Add the shot noise of a detector with this bit depth.
        seed: The seed of the noise.
        true_step: The step that the prism really has. The snapshot records the nominal one.
        bow: How many pixels further the middle band lands than an even step would put it.
        tilt: The dispersion's angle to its axis, in degrees. Later bands drift down, or right.
        continuous: Light also falls between the bands' centres, as a real scene's does.
        blur: The standard deviation of the detector's blur, in pixels. The mask's photograph
            has it too.
        end_blur: The blur of the first and the last band. It grows towards them from the middle.
        mask_shift: How many pixels down and right the mask has moved since its photograph.
        mask_level: A level that is left in the mask's photograph, on a scale where open is 1.
        spare: How many pixels the crop leaves spare at the snapshot's left and right, or top and
            bottom. Negative numbers cut pixels off.
        hot_pixels: The share of pixels that read 1 to 3 times the brightest honest one.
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
    from unprism.api.bench_errors import BenchErrors
    from unprism.api.files import claimed, paths, read_cube
    from unprism.api.geometry import GeometryRequest
    from unprism.api.inputs import checked
    from unprism.api.simulate import Simulation
    from unprism.api.simulated_views import MoreViews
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
        bench = checked(
            BenchErrors,
            true_step=true_step,
            bow=bow,
            tilt=tilt,
            continuous=continuous,
            blur=blur,
            end_blur=end_blur,
            mask_shift=mask_shift,
            mask_level=mask_level,
            spare=spare,
            hot_pixels=hot_pixels,
        )
        views = checked(MoreViews, shots=shots, side=side and side.lower())
        require(
            not output or views == MoreViews() or Path(output).suffix.lower() == ".zarr",
            f"{output}: only a .zarr store holds several shots or a side picture",
        )
        simulation = Simulation(preparation, request, noise, seed, mask_seed, bench, views)
        aperture = None if mask is None else read(mask, "mask", mask_variable, mask_band_axis)
        snapshot = simulation.run(read_cube(scene, variable, band_axis), aperture)
        if output:
            write_output(Path(output), snapshot)
    return snapshot
