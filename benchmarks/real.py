"""Real captures from two cameras, without and with the search for the bench's errors.

python benchmarks/real.py DATA OUT [--rows 280:376] [--preset fast]

DATA holds real/ (scene1.mat, scene3.mat and mask.mat of TSA-Net) and microscope/ (of SMEM).
OUT gets a picture of each capture: before above, and after below.
"""

import argparse
from pathlib import Path

import numpy as np
import xarray
from common import header, row
from PIL import Image
from scipy import ndimage, signal
from scipy.io import loadmat

import unprism
from unprism.cli.findings import alignment_lines, bench_lines
from unprism.report.pictures import cube_picture

# TSA-Net's 28 bands, in nm.
TSA_NET = [
    *(453.3, 457.6, 462.1, 466.8, 471.6, 476.5, 481.6, 486.9, 492.4, 498.0, 503.9, 509.9, 516.2),
    *(522.7, 529.5, 536.5, 543.8, 551.4, 558.6, 567.5, 575.3, 584.3, 594.4, 604.2, 614.4, 625.1),
    *(636.3, 648.1),
]
# Oxyhaemoglobin absorbs at 540 and 577 nm.
BLOOD, DIPS_BETWEEN = "blood_sample1", (525, 595)


def row_scatter(x: np.ndarray) -> float:
    """The rms change of brightness from a lit pixel to the one below it, over the local mean."""
    brightness = x.mean(0)
    level = ndimage.gaussian_filter(brightness, 3)[1:]
    return float(np.std((np.diff(brightness, axis=0) / level)[level > level.mean() / 2]))


def dips(cube: xarray.Dataset) -> str:
    """The minima of the mean spectrum, each with its depth under the lower of its shoulders."""
    spectrum, wavelengths = cube["x"].values.mean((1, 2)), cube["wavelength"].values
    bands, found = signal.find_peaks(-spectrum, prominence=0)
    return ", ".join(
        f"{wavelengths[band]:.0f} nm ({depth / (spectrum[band] + depth):.0%})"
        for band, depth in zip(bands, found["prominences"], strict=True)
        if DIPS_BETWEEN[0] < wavelengths[band] < DIPS_BETWEEN[1]
    )


def compare(path: Path, rows: slice, wavelengths: list[float], options: argparse.Namespace) -> None:
    microscope = path.parent.name == "microscope"
    y = loadmat(path)["meas" if microscope else "meas_real"][rows]
    mask, pictures = loadmat(path.with_name("mask.mat"))["mask"][rows], []
    for search in (False, True):
        cube = unprism.reconstruct(
            y,
            mask,
            wavelengths=wavelengths,
            preset=options.preset,
            parameters={"calibration.bench": search},
            progress=False,
        )
        found, verdict = cube.attrs, cube.attrs["verdict"]
        row(
            path.stem,
            "on" if search else "off",
            f"{found['fit']['held_out_error']:.2%}",
            f"{row_scatter(cube['x'].values):.1%}" if microscope else "",
            dips(cube) if path.stem == BLOOD else "",
            "; ".join(bench_lines(found["bench"]) + alignment_lines(found["alignment"])),
            " ".join(["Doubtful." if verdict["doubtful"] else "Not doubtful.", *verdict["causes"]]),
        )
        pictures.append(np.asarray(cube_picture(cube["x"].values, np.array(wavelengths), False)))
    Image.fromarray(np.vstack(pictures)).save(options.out / f"{path.stem}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rows", default="0:660", help="FIRST:END, of the captures in real/")
    parser.add_argument("--preset", default="fast")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    header("capture", "search", "held-out error", "row scatter", "dips", "found", "verdict")
    rows = slice(*map(int, options.rows.split(":")))
    for path in sorted(options.data.glob("real/scene*.mat")):
        compare(path, rows, TSA_NET, options)
    for path in sorted(options.data.glob("microscope/*.mat")):
        if path.stem != "mask":
            wavelengths = np.loadtxt(path.with_name("wavelengths.txt")).tolist()
            compare(path, slice(None), wavelengths, options)


if __name__ == "__main__":
    main()
