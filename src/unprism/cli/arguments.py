"""The command line's grammar. An option that is not given is left to the API's default."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

FORMATS = ".zarr, .mat, .npy, .tif or .hdr (ENVI)"
LIST = "`450,460,470`, `first:last:step`, or a text file"


def integers(count: int) -> Callable[[str], tuple[int, ...]]:
    def parse(text: str) -> tuple[int, ...]:
        parts = text.split(",")
        if len(parts) != count or not all(part.strip().isdecimal() for part in parts):
            raise argparse.ArgumentTypeError(f"expected {count} whole numbers joined by commas")
        return tuple(map(int, parts))

    return parse


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        "unprism", description="Training-free reconstruction for snapshot spectral cameras."
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for declare in (_simulate, _reconstruct, _evaluate, _show, _init, _compare, _prune):
        summary = declare.__doc__
        declare(
            commands.add_parser(
                declare.__name__[1:],
                help=summary,
                description=summary,
                argument_default=argparse.SUPPRESS,
            )
        )
    return root


def _output(command: argparse.ArgumentParser, formats: str) -> None:
    command.add_argument("-o", "--output", type=Path, required=True, help=formats)
    command.add_argument(
        "--overwrite", action="store_true", help="replace a file unprism did not write"
    )


def _reading(command: argparse.ArgumentParser, what: str, prefix: str = "") -> None:
    command.add_argument(
        f"--{prefix}variable", metavar="NAME", help=f"the {what}'s name in its file"
    )
    command.add_argument(
        f"--{prefix}band-axis",
        type=int,
        metavar="AXIS",
        help=f"which axis of the {what}'s array counts the bands: 0, 1 or 2",
    )


def _camera(command: argparse.ArgumentParser, mask_help: str) -> None:
    command.add_argument("--mask", help=mask_help)
    _reading(command, "mask", "mask-")
    group: Any = command.add_argument_group("optics")
    group.add_argument("--optics", metavar="SYSTEM", help="cassi (default), dual or video")
    group.add_argument("--step", type=float, help="pixels from one band to the next (default 2)")
    group.add_argument(
        "--direction", help="where later bands move: right (default), left, up or down"
    )
    group.add_argument("--offsets", metavar="LIST", help=f"each band's move in pixels: {LIST}")
    group.add_argument("--bands", type=int, help="where the sizes do not tell")
    group.add_argument("--wavelengths", metavar="LIST", help=f"the bands', in nm: {LIST}")


def _simulate(command: argparse.ArgumentParser) -> None:
    """Make the snapshot that a camera would take of a scene."""
    command.add_argument(
        "scene", help="a cube, or builtin:spheres, builtin:chart or builtin:leaves"
    )
    _output(command, FORMATS)
    _reading(command, "scene")
    _camera(command, "the coded aperture; without it, a random binary one")
    command.add_argument("--mask-seed", type=int, help="of the random mask")
    noise = command.add_argument_group("noise (none by default)")
    noise.add_argument("--sigma", type=float, help="Gaussian, in the snapshot's units")
    noise.add_argument("--snr", type=float, help="Gaussian, in dB")
    noise.add_argument("--bits", type=int, help="shot noise at this bit depth")
    noise.add_argument("--seed", type=int, help="of the noise")
    scene = command.add_argument_group("preparing the scene")
    scene.add_argument("--crop", type=integers(4), metavar="TOP,LEFT,HEIGHT,WIDTH")
    scene.add_argument("--bin", type=int, metavar="N", help="average N x N pixels")
    scene.add_argument("--resample", metavar="LIST", help="interpolate to these wavelengths")
    scene.add_argument(
        "--normalize", help="max (default) divides by the maximum; none keeps the units"
    )


def _reconstruct(command: argparse.ArgumentParser) -> None:
    """Recover the cube from a snapshot."""
    command.add_argument("snapshot")
    _output(command, FORMATS)
    command.add_argument("--preset", help="fast, default, best, paper, gap-tv, admm-tv or dip")
    command.add_argument(
        "--set", action="append", dest="changes", metavar="KEY=VALUE", help="change one parameter"
    )
    command.add_argument("--seed", type=int)
    command.add_argument("--device", help="auto (default), cpu, cuda or cuda:N")
    command.add_argument("--dark", help="a dark frame, or a stack of them, to subtract")
    command.add_argument(
        "--saturation", type=float, metavar="LEVEL", help="leave out pixels at or above it"
    )
    _reading(command, "snapshot")
    _camera(command, "the coded aperture; a snapshot from `simulate` brings its own")


def _evaluate(command: argparse.ArgumentParser) -> None:
    """Score an estimate against the truth."""
    command.add_argument("estimate")
    command.add_argument("truth")
    command.add_argument("--json", action="store_true", dest="as_json", help="with per-band scores")
    command.add_argument("--peak", type=float, help="the top of the range, in the truth's units")
    command.add_argument(
        "--scale", type=float, help="multiply the estimate by this to get the truth's units"
    )
    command.add_argument("--wavelengths", metavar="LIST", help=f"of the truth's bands: {LIST}")
    command.add_argument(
        "--resample", metavar="LIST", help="interpolate the truth to these wavelengths"
    )
    command.add_argument("--convention", help="float (default), or mst to round to 8 bits first")
    _reading(command, "truth")
    _reading(command, "estimate", "estimate-")


def _show(command: argparse.ArgumentParser) -> None:
    """Draw a cube as sRGB, a sheet of bands, and spectra."""
    command.add_argument("cube")
    _output(command, ".png")
    command.add_argument(
        "--point", type=integers(2), action="append", dest="points", metavar="ROW,COL"
    )
    command.add_argument("--wavelengths", metavar="LIST", help=LIST)
    _reading(command, "cube")


def _init(command: argparse.ArgumentParser) -> None:
    """Make a study: workflow, config, git and DVC."""
    command.add_argument("folder", type=Path)


def _compare(command: argparse.ArgumentParser) -> None:
    """Show what changed between two versions of a study."""
    for side in ("before", "after"):
        command.add_argument(side, help="a git revision, a DVC experiment, or a results folder")
    command.add_argument("--metric", choices=("psnr", "ssim", "sam", "held_out_error"))
    command.add_argument(
        "--fail-below",
        type=float,
        metavar="GAIN",
        help="exit 1 if a mean gain is below this, such as -0.1",
    )
    command.add_argument("--html", type=Path, metavar="PAGE", help="also write the report of both")


def _prune(command: argparse.ArgumentParser) -> None:
    """List the runs and checkpoints that the config no longer names."""
    command.add_argument("--delete", action="store_true", help="and delete them")
    command.add_argument(
        "--config",
        type=Path,
        action="append",
        dest="configs",
        help="the configs whose runs to keep",
    )
