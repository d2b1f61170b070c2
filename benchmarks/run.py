"""Prints the tables of docs/benchmarks.md, for any scenes or for the built-in ones."""

import argparse

import common
import interfaces
import quality
import speed

from unprism.devices import choose_device

TABLES = {
    "presets": quality.presets,
    "losses": quality.losses,
    "ablation": quality.ablation,
    "theta": quality.theta,
    "adapted": quality.adapted,
    "noise": quality.noise,
    "calibration": quality.calibration,
    "alignment": quality.alignment,
    "growth": speed.growth,
    "threads": speed.threads,
    "kernels": speed.kernels,
    "interfaces": interfaces.interfaces,
    "workflow": interfaces.workflow,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=[*TABLES, "all"])
    parser.add_argument("--scenes", nargs="+", help="a folder of cubes, or files")
    parser.add_argument("--mask", help="without it, a random binary mask")
    parser.add_argument("--presets", nargs="+")
    parser.add_argument("--weights", help="for the table `adapted`: a file from `unprism train`")
    parser.add_argument(
        "--apart", nargs="+", default=[], help="scenes to report a separate mean of"
    )
    parser.add_argument("--normalize", default="max", choices=("max", "none"))
    parser.add_argument("--convention", default="float", choices=("float", "mst"))
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    options.device = str(choose_device(options.device))
    print(common.machine())
    for name in TABLES if "all" in options.tables else options.tables:
        TABLES[name](options)
