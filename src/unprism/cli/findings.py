"""What was found of a camera, in words."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

BAND_CHANGES = {
    "cut_bands_first": "{} before the first, mostly cut off by the crop, solved for and dropped",
    "cut_bands_last": "{} after the last, mostly cut off by the crop, solved for and dropped",
    "spare_bands_first": "the first {} got no light and stayed dark",
    "spare_bands_last": "the last {} got no light and stayed dark",
}


def bench_lines(bench: Mapping[str, float]) -> list[str]:
    """One line for each part of the bench that is not ideal."""

    def worded(texts: Mapping[str, str]) -> list[str]:
        return [text.format(bench[name]) for name, text in texts.items() if name in bench]

    light = []
    if between := bench.get("continuous"):
        share = "continuous" if between == 1 else f"{between:.0%} continuous"
        light.append(f"{share} between the bands")
    light += worded({"blur_px": "blurred by {:.2f} px"})
    if "blur_first_band_px" in bench:
        light.append(
            "blurred by {blur_first_band_px:.2f}, {blur_middle_band_px:.2f} and "
            "{blur_last_band_px:.2f} px in the first, middle and last band".format(**bench)
        )
    parts = {
        "dispersion": worded(
            {
                "step_px": "{:.3f} px a band",
                "bow_px": "bowed by {:+.2f} px",
                "tilt_deg": "tilted by {:+.2f} degrees",
            }
        ),
        "light": light,
        "mask's photograph": worded(
            {
                "mask_level": "a level of {:.3g} was taken out",
                "fixed_pattern": "it lacks a fixed pattern of {:.0%} contrast",
            }
        ),
        "white target": worded({"white_fit_error": "fitted to {:.1%}; cubes are reflectance"}),
        "bands": [
            text.format(round(bench[name])) for name, text in BAND_CHANGES.items() if name in bench
        ],
    }
    return [f"{part}: " + ", ".join(words) for part, words in parts.items() if words]


def alignment_lines(alignment: Mapping[str, float]) -> list[str]:
    if not (alignment.get("shift_down_px") or alignment.get("shift_right_px")):
        return []
    return [
        "mask moved: {shift_down_px:+.2f} px down, {shift_right_px:+.2f} px right, "
        "{rotation_deg:+.3f} degrees, scale {scale:.4f}".format(**alignment)
    ]


def verdict_lines(verdict: Mapping[str, Any]) -> list[str]:
    words = "DOUBTFUL" if verdict["doubtful"] else "no sign of a fault that matters"
    return [f"verdict: {words}", *(f"  {cause}" for cause in verdict["causes"])]


def side_lines(side: Mapping[str, Any] | None) -> list[str]:
    if not side:
        return []
    return [
        "{name}: {scale:.3f} px for each of the cube's, turned by {rotation_deg:+.2f} degrees, "
        "{shift_down_px:+.1f} px down, {shift_right_px:+.1f} px right".format(**side),
        "  gamma {gamma:.2f}, residual {residual:.2%}, used for {used:.0%} of the scene".format(
            **side
        ),
    ]


def crop_lines(crop: Mapping[str, int] | None) -> list[str]:
    return (
        ["crop: {height} x {width}, from row {top} and column {left}".format(**crop)]
        if crop
        else []
    )


def error_bar_line(cube: Mapping[Any, Any], output: Path) -> str:
    from unprism.io.records import std_path

    place = output if output.suffix.lower() in (".zarr", ".mat") else std_path(output)
    mean, light = float(cube["x_std"].mean()), float(abs(cube["x"]).mean())
    return f"error bars: x_std in {place}, on average {mean:.3g} or {mean / light:.1%} of the light"
