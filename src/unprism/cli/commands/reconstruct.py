from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from cyclopts import Parameter

import unprism
from unprism.api.calls.reconstruct import picture_paths
from unprism.cli.batch import CalibrateEach, Snapshots, is_batch_output, run_batch
from unprism.cli.findings import (
    alignment_lines,
    bench_lines,
    crop_lines,
    error_bar_line,
    side_lines,
    verdict_lines,
)
from unprism.cli.options import Output, options_of
from unprism.errors import about, require
from unprism.startup import preload

Changes = Annotated[
    list[str] | None,
    Parameter(
        name="--set",
        metavar="KEY=VALUE",
        help="Change one parameter of the preset, as in rounds=20. May be repeated.",
    ),
]
LEFT_OUT = {
    "saturated": "saturated",
    "dead": "dead",
    "nan": "NaN",
    "hot": "hot",
    "hot_in_mask": "behind hot pixels of the mask",
    "unknown_mask": "behind unknown parts of the mask",
}


@options_of(unprism.reconstruct, but=("snapshot", "parameters", "progress"))
def reconstruct(
    snapshots: Snapshots,
    /,
    *,
    output: Output,
    changes: Changes = None,
    calibrate_each: CalibrateEach = False,
    **options: Any,
) -> None:
    preload("unprism.api.reconstruct")
    parameters = _parameters(changes or ())
    snapshot, *others = snapshots
    if others or is_batch_output(output):
        run_batch(snapshots, output, calibrate_each, options | {"parameters": parameters})
        return
    cube = unprism.reconstruct(snapshot, output=output, parameters=parameters, **options)
    bands, rows, cols = cube["x"].shape
    effort = "{seconds:.1f} s on {device}".format(**cube.attrs)
    print(f"{output}: {rows} x {cols} x {bands} in {effort}")
    print(*_findings(cube.attrs), sep="\n")
    for shot in cube.attrs.get("also", ()):
        heading = "{name}: {exposure:.3g} times the first shot's exposure".format(**shot)
        print(heading, *_findings(shot), sep="\n  ")
    for line in side_lines(cube.attrs.get("side")):
        print(line)
    if "x_std" in cube:
        print(error_bar_line(cube, output))
    print(*verdict_lines(cube.attrs["verdict"]), sep="\n")
    print("pictures:", *picture_paths(output).values())


def _parameters(changes: Sequence[str]) -> dict[str, Any]:
    from unprism.io.text import parse_yaml

    parameters = {}
    for change in changes:
        key, equals, value = change.partition("=")
        with about(f"--set {change}"):
            require(equals, "expected KEY=VALUE")
            parameters[key.strip()] = parse_yaml(value)
    return parameters


def _findings(attrs: Mapping[str, Any]) -> list[str]:
    fit, found, left_out = attrs["fit"], attrs["alignment"], attrs["left_out"]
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
    lines += crop_lines(attrs.get("crop")) + bench_lines(attrs["bench"]) + alignment_lines(found)
    if attrs.get("camera", {}).get("response"):
        lines.append("units: reflectance, against the camera's white target")
    if any(left_out.values()):
        counts = [
            f"{left_out[kind]} {words}" for kind, words in LEFT_OUT.items() if kind in left_out
        ]
        lines.append("pixels left out: " + ", ".join(counts))
    return lines
