"""Each command calls the API and prints what came of it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import unprism
from unprism.errors import about, require
from unprism.startup import lasting_imports


def simulate(**options: Any) -> None:
    with lasting_imports():
        from unprism.api import calls

    snapshot = calls.simulate(**options)
    size = " x ".join(map(str, snapshot["y"].shape))
    print(f"{options['output']}: {size}, {len(snapshot['offset'])} bands")


def reconstruct(changes: Sequence[str] = (), **options: Any) -> None:
    with lasting_imports():
        from unprism.api import calls
        from unprism.io.text import parse_yaml

    parameters = {}
    for change in changes:
        key, equals, value = change.partition("=")
        with about(f"--set {change}"):
            require(equals, "expected KEY=VALUE")
            parameters[key.strip()] = parse_yaml(value)
    cube = calls.reconstruct(**options, parameters=parameters)
    bands, rows, cols = cube["x"].shape
    effort = "{seconds:.1f} s on {device}".format(**cube.attrs)
    print(f"{options['output']}: {rows} x {cols} x {bands} in {effort}")
    print(*_findings(cube.attrs), sep="\n")
    print("pictures:", *calls.picture_paths(options["output"]).values())


def _findings(attrs: dict[str, Any]) -> list[str]:
    fit, found = attrs["fit"], attrs["alignment"]
    errors = [
        f"{name.replace('_', ' ')} {fit[name]:.2%}"
        for name in ("residual", "held_out_error")
        if name in fit
    ]
    if "noise_sigma" in fit:
        errors.append(f"noise and model error {fit['noise_sigma']:.3g} rms")
    if "dark_level" in fit:
        errors.append(f"dark level {fit['dark_level']:.3g}")
    lines = ["fit: " + ", ".join(errors)]
    if found["shift_down_px"] or found["shift_right_px"]:
        lines.append(
            "mask moved: {shift_down_px:+.2f} px down, {shift_right_px:+.2f} px right, "
            "{rotation_deg:+.3f} degrees, scale {scale:.4f}".format(**found)
        )
    if any(attrs["left_out"].values()):
        lines.append(
            "pixels left out: {saturated} saturated, {dead} dead, {nan} NaN".format(
                **attrs["left_out"]
            )
        )
    return lines


def evaluate(as_json: bool = False, **options: Any) -> None:
    scores = unprism.evaluate(**options)
    summary = (
        "PSNR {psnr:.2f} dB  SSIM {ssim:.4f}  SAM {sam:.2f} degrees  "
        "(whole-cube PSNR {psnr_cube:.2f} dB, peak {peak:g}, estimate scaled by {scale:g})"
    )
    print(json.dumps(scores) if as_json else summary.format(**scores))


def show(**options: Any) -> None:
    unprism.show(**options)
    print(options["output"])


def init(folder: Path) -> None:
    from unprism.study.scaffold import create_study

    create_study(folder)
    print(f"{folder} is ready: edit config/config.yaml there, and run `dvc repro` or `snakemake`")


def compare(
    before: str,
    after: str,
    metric: str = "psnr",
    fail_below: float | None = None,
    html: Path | None = None,
) -> int:
    from unprism.study.compare import Comparison
    from unprism.study.versions import open_version

    comparison = Comparison(open_version(before), open_version(after), metric)
    print(comparison.text())
    if html:
        comparison.write_page(html)
    faults = [] if fail_below is None else comparison.faults(fail_below)
    for fault in faults:
        print(f"FAILED: {fault}")
    return 1 if faults else 0


def prune(delete: bool = False, configs: Sequence[Path] = ()) -> None:
    with lasting_imports():
        from unprism.study.prune import prune_study

    prune_study(configs, delete)
