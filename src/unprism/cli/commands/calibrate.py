from typing import Any

import unprism
from unprism.api.calls.calibrate import check_picture_path
from unprism.cli.findings import alignment_lines, bench_lines, crop_lines
from unprism.cli.options import Output, options_of
from unprism.startup import preload


@options_of(unprism.calibrate, but=("progress",))
def calibrate(pictures: list[str], /, *, output: Output, **options: Any) -> None:
    preload("unprism.api.camera.pooling")
    camera = unprism.calibrate(pictures, output, **options)
    geometry, record = camera.attrs["geometry"], camera.attrs["camera"]
    rows, cols = camera["mask"].shape[-2:]
    summary = f"{output}: cubes of {rows} x {cols} x {geometry['bands']}"
    if "wavelength" in camera:
        summary += ", from {:.1f} to {:.1f} nm".format(*camera["wavelength"].values[[0, -1]])
    print(f"{summary}; later bands move {geometry['direction']}")
    lines = crop_lines(camera.attrs["crop"]) + bench_lines(record["bench"])
    print(*lines, *alignment_lines(record["alignment"]), sep="\n")
    print("picture:", check_picture_path(output))
