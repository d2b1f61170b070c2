"""What a second shot or a side camera gains, scene by scene, and the time that more shots take.

    python benchmarks/views.py --scenes SUITE --mask grey256.mat --preset default

NumPy, SciPy and Pillow make every view here, so none comes from the solver's own model.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import header, machine, row
from PIL import Image
from scipy import ndimage

import unprism
from unprism.data import Array
from unprism.io.read import read
from unprism.scenes.builtin import PAINTERS, builtin_scene
from unprism.study.discovery import find

STEP = 2
# Each channel's lobes, as (height, centre, standard deviation), over 450 to 650 nm.
GREY = [[(1.0, 530, 110)]]
RGB = [
    [(1.0, 605, 28), (0.06, 530, 30)],
    [(1.0, 532, 36)],
    [(1.0, 462, 30), (0.04, 640, 40)],
]
# The photo's pixels for each of the scene's, its turn in degrees, and its shift in pixels.
PHOTO_SCALE, PHOTO_TURN, PHOTO_SHIFT = 1.37, 1.7, (4.3, -6.6)
PHOTO_CLIPPED = 0.01
SHOT_COUNTS = 1, 2, 4, 8


def with_noise(picture: Array, snr: float | None, seed: int) -> Array:
    sigma = 0 if snr is None else np.sqrt(np.mean(picture**2)) * 10 ** (-snr / 20)
    return picture + sigma * np.random.default_rng(seed).standard_normal(picture.shape)


def shots(x: Array, mask: Array, count: int, snr: float | None) -> list[tuple[Array, Array]]:
    """Snapshots of a (row, col, band) scene, and their masks. The mask slides on between them."""
    rows, cols, bands = x.shape
    pairs = []
    for shot in range(count):
        moved = np.roll(mask, (29 * shot, 13 * shot), (0, 1))[:rows, :cols]
        y = np.zeros((rows, cols + STEP * (bands - 1)))
        for band in range(bands):
            y[:, STEP * band :][:, :cols] += moved * x[..., band]
        pairs.append((with_noise(y, snr, shot), moved))
    return pairs


def response(channels: list[list[tuple[float, int, int]]], bands: int) -> Array:
    """(band, channel)."""
    nm = np.linspace(450, 650, bands)
    curves = [sum(h * np.exp(-0.5 * ((nm - at) / std) ** 2) for h, at, std in c) for c in channels]
    return np.transpose(curves)


def photo(light: Array, snr: float | None, scale: float = PHOTO_SCALE) -> Array:
    """Turned, shifted and resized, with clipped highlights, at 8 bits with the sRGB curve."""
    size = [round(scale * length) for length in light.shape[1::-1]]
    channels = []
    for channel in np.moveaxis(light, -1, 0):
        wider = np.pad(channel, 16, "reflect")
        cos, sin = np.cos(np.radians(PHOTO_TURN)), np.sin(np.radians(PHOTO_TURN))
        turn, centre = np.array([[cos, sin], [-sin, cos]]), (np.array(wider.shape) - 1) / 2
        start = centre - turn @ (centre + np.array(PHOTO_SHIFT) / scale)
        moved = ndimage.affine_transform(wider, turn, start, order=3, mode="reflect")
        picture = Image.fromarray(moved[8:-8, 8:-8].astype(np.float32))
        wider_size = tuple(length + round(16 * scale) for length in size)
        channels.append(np.asarray(picture.resize(wider_size, Image.Resampling.LANCZOS)))
    linear = with_noise(np.stack(channels, -1), snr, 100)
    linear = (linear / np.quantile(linear.max(-1), 1 - PHOTO_CLIPPED)).clip(0, 1)
    encoded = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(255 * encoded).astype(np.uint8)


def cases(x: Array, mask: Array, snr: float | None) -> dict[str, dict[str, Any]]:
    """The arguments of `reconstruct` for each column."""
    (y, first_mask), second = shots(x, mask, 2, snr)
    grey, rgb = (response(channels, x.shape[-1]) for channels in (GREY, RGB))
    more = {
        "one shot": {},
        "two shots": {"also": [second]},
        "grey camera": {"side": with_noise(x @ grey, snr, 100), "response": grey},
        "RGB camera": {"side": with_noise(x @ rgb, snr, 100), "response": rgb},
        "RGB photo": {"side": photo(x @ rgb, snr)},
    }
    return {name: {"snapshot": y, "mask": first_mask} | views for name, views in more.items()}


def solved(x: Array, preset: str, **views: Any) -> tuple[float, float]:
    """PSNR and CPU seconds."""
    began = time.process_time()
    cube = unprism.reconstruct(**views, preset=preset, device="cpu", progress=False)
    seconds = time.process_time() - began
    return unprism.evaluate(cube, x)["psnr"], seconds


def gains(scenes: dict[str, Array], mask: Array, preset: str, snr: float | None) -> None:
    results = []
    for name, x in scenes.items():
        columns = cases(x, mask, snr)
        if not results:
            header(f"PSNR, {preset}", *columns)
        results.append([solved(x, preset, **views) for views in columns.values()])
        row(name, *(f"{psnr:.2f}" for psnr, _ in results[-1]))
    psnrs, seconds = np.moveaxis(results, -1, 0)
    row("mean", *(f"{value:.2f}" for value in psnrs.mean(0)))
    row("mean gain", *(f"{value:+.2f}" for value in (psnrs - psnrs[:, :1]).mean(0)))
    row("least gain", *(f"{value:+.2f}" for value in (psnrs - psnrs[:, :1]).min(0)))
    row("CPU seconds a scene", *(f"{value:.1f}" for value in seconds.mean(0)))


def times(name: str, x: Array, mask: Array, preset: str, snr: float | None) -> None:
    header(f"shots of {name}", "PSNR", "CPU seconds", "over one shot's")
    results = []
    for count in SHOT_COUNTS:
        (y, first_mask), *also = shots(x, mask, count, snr)
        results.append(solved(x, preset, snapshot=y, mask=first_mask, also=also))
        psnr, seconds = results[-1]
        row(count, f"{psnr:.2f}", f"{seconds:.1f}", f"{seconds / results[0][1]:.2f}")


def load_scenes(patterns: list[str] | None) -> dict[str, Array]:
    """(row, col, band), each over its maximum."""
    if patterns:
        cubes = {Path(path).stem: read(path).values for path in find(tuple(patterns), 0)}
    else:
        cubes = {name: builtin_scene(name, 256).values for name in PAINTERS}
    return {name: np.moveaxis(x / x.max(), 0, -1) for name, x in cubes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scenes", nargs="+", help="a folder of cubes, or files")
    parser.add_argument("--mask", help="the default is a random binary one")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--snr", type=float, help="of every view, in dB; the default is no noise")
    parser.add_argument("--only", choices=["gains", "times"])
    options = parser.parse_args()

    scenes = load_scenes(options.scenes)
    side = max(max(x.shape[:2]) for x in scenes.values())
    if options.mask:
        mask = read(options.mask, "mask").values[0]
    else:
        mask = np.random.default_rng(0).integers(0, 2, (side, side)).astype(np.float32)
    print(machine())
    name, first = next(iter(scenes.items()))
    solved(first[:32, :32], "live", **cases(first[:32, :32], mask, None)["one shot"])  # imports
    if options.only != "times":
        gains(scenes, mask, options.preset, options.snr)
    if options.only != "gains":
        times(name, first, mask, options.preset, options.snr)


if __name__ == "__main__":
    main()
