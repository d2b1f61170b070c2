from typing import Any, cast

from unprism.api.calls import Numbers, Source


def evaluate(
    estimate: Source,
    truth: Source,
    *,
    peak: float | None = None,
    scale: float | None = None,
    wavelengths: Numbers | None = None,
    resample: Numbers | None = None,
    convention: str = "float",
    variable: str | None = None,
    band_axis: int | None = None,
    estimate_variable: str | None = None,
    estimate_band_axis: int | None = None,
) -> dict[str, Any]:
    """Score an estimated cube against the true one: PSNR, SSIM and spectral angle.

    Args:
        estimate: The cube to score, from unprism or any other program.
        truth: The true cube, or a built-in scene such as builtin:spheres.
        peak: The peak signal of PSNR and SSIM, in the truth's units. The default is the truth's
            maximum, or 1 for a truth in [0, 1] that was not normalised.
        scale: Multiply the estimate by this to get the truth's units.
        wavelengths: The wavelengths of the truth's bands in nm, if its file lacks them.
        resample: Interpolate the truth to these wavelengths, in nm.
        convention: float scores the cubes as they are; mst first rounds them to 8 bits, as the
            tables of the MST paper do.
        variable: The truth's name, in a file that holds several arrays.
        band_axis: Which axis of the truth's array counts the bands: 0, 1 or 2.
        estimate_variable: The estimate's name, in a file that holds several arrays.
        estimate_band_axis: Which axis of the estimate's array counts the bands: 0, 1 or 2.

    Returns:
        `psnr`, `psnr_cube`, `ssim`, `sam`, `psnr_per_band` and `ssim_per_band`, with the `peak`,
        `scale` and `convention` that were used. For an estimate with `x_std`, also `coverage`,
        `error_in_widest` and `error_in_worst`.
    """
    from unprism.api.beside import Beside
    from unprism.api.evaluate import score_cube
    from unprism.api.files import read_cube, with_wavelengths
    from unprism.io.wavelengths import read_wavelengths
    from unprism.metrics import Convention
    from unprism.scenes.prepare import Preparation

    ours = read_cube(estimate, estimate_variable, estimate_band_axis)
    theirs = with_wavelengths(read_cube(truth, variable, band_axis), wavelengths)
    if resample is not None:
        wanted = tuple(read_wavelengths(resample))
        theirs = Preparation(resample=wanted, normalize="none").apply(theirs)
    std = Beside(estimate, ours, estimate_variable, estimate_band_axis).std()
    return score_cube(ours, theirs, peak, scale, cast(Convention, convention), std)
