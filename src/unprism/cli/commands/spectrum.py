import math
from typing import Annotated, Any

from cyclopts import Parameter

import unprism
from unprism.api.calls.spectrum import picture_path
from unprism.cli.options import Output, options_of

Regions = Annotated[
    list[str] | None,
    Parameter(
        name="--region",
        metavar="ROWS,COLS",
        help="Such as 10:30,20:50, for rows 10 to 29 and columns 20 to 49. May be repeated. "
        "With none, the whole scene is one.",
    ),
]


@options_of(unprism.spectrum)
def spectrum(cube: str, /, *, output: Output, regions: Regions = None, **options: Any) -> None:
    spectra = unprism.spectrum(cube, regions or (), output, **options)
    print(output)
    print("picture:", picture_path(output))
    if "reference" in spectra:
        covered, bands = int(spectra["reference"].count()), spectra.sizes["band"]
        over = "" if covered == bands else f", over the {covered} of {bands} bands that it reaches"
        for region, angle in zip(spectra["region"].values, spectra["angle"].values, strict=True):
            if math.isnan(angle):
                print(f"{region}: it is black, so it has no angle to the reference")
            else:
                print(f"{region}: {angle:.2f} degrees from the reference{over}")
    if spectra.attrs.get("verdict", {}).get("doubtful"):
        print("this cube is doubtful:", *spectra.attrs["verdict"]["causes"])
