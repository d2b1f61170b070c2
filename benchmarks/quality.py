"""The tables that need scenes with a ground truth."""

from argparse import Namespace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import cassi, header, row, solve, timed
from reference import cpu_solve, earlier_release
from scipy import ndimage
from torch import Tensor

from unprism.api.inputs import mask_tensor
from unprism.io.read import read
from unprism.metrics import score
from unprism.optics import Measurement, Noise, View, random_mask
from unprism.parameters import resolve
from unprism.scenes.builtin import PAINTERS, builtin_scene
from unprism.scenes.prepare import Preparation
from unprism.solvers import Settings
from unprism.study.config import load_config
from unprism.study.discovery import find

HEADLINE_PRESETS = ["gap-tv", "live", "fast", "default", "best", "untrained"]
PUBLISHED = """
Published means on the ten KAIST test scenes, from the tables of caiyuanhao1998/MST. They compare
with the above only for those scenes, that mask, `--normalize none` and `--convention mst`.

| method | training | mask | PSNR |
| --- | --- | --- | --- |
| TwIST | none | grey (TSA-Net) | 23.12 |
| GAP-TV | none | grey (TSA-Net) | 24.36 |
| DeSCI | none | grey (TSA-Net) | 25.27 |
| PnP-DIP-HSI | pretrained denoiser | grey (TSA-Net) | 31.26 |
| TSA-Net | supervised | grey (TSA-Net) | 31.46 |
| MST-L | supervised | grey (TSA-Net) | 35.18 |
| DAUHST | supervised | grey (TSA-Net) | 38.36 |
| LCTC (quoted second-hand) | none | binary (PnP-CASSI) | 38.51 |"""


class Bench:
    def __init__(self, options: Namespace) -> None:
        self.options, preparation = options, Preparation(normalize=options.normalize)
        if options.scenes:
            rasters = {Path(path).stem: read(path) for path in find(tuple(options.scenes), 0)}
        else:
            rasters = {name: builtin_scene(name, 256) for name in PAINTERS}
        self.scenes = {n: torch.from_numpy(preparation.apply(r).values) for n, r in rasters.items()}
        side = max(max(x.shape[1:]) for x in self.scenes.values())
        self.mask = (
            mask_tensor(read(options.mask, "mask"))
            if options.mask
            else random_mask((1, side, side))
        )
        print(f"Mask: {Path(options.mask).name if options.mask else 'random binary'}")

    def measure(
        self,
        x: Tensor,
        noise: Noise | None = None,
        declared: bool = False,
        dark: float = 0.0,
        masks: tuple[Tensor, Tensor] | None = None,
    ) -> Measurement:
        """`masks` are the one that the solver gets, and the one that the light went through."""
        given, actual = masks or (self.mask, self.mask)
        y, sigma = (noise or Noise()).apply(cassi(x, actual).forward(x), len(x), 1.0, 0)
        return Measurement(
            (View(y + dark * y.mean(), cassi(x, given), sigma if declared else None),)
        )

    def arrays(self, x: Tensor, noise: Noise | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The snapshot and the mask, as a user would pass them."""
        (view,) = self.measure(x, noise).views
        return view.y.numpy(), view.operator.mask[0].numpy()

    def each(self, settings: Settings, **camera: Any) -> list[tuple[float, float]]:
        """Each scene's PSNR and seconds."""
        results = []
        for x in self.scenes.values():
            estimate, seconds = timed(
                solve, self.measure(x, **camera), settings, self.options.device
            )
            results.append((score(estimate, x).psnr, seconds))
        return results

    def run(self, settings: Settings, **camera: Any) -> list[float]:
        """Mean PSNR and mean seconds."""
        return np.mean(self.each(settings, **camera), 0).tolist()


def presets(options: Namespace) -> None:
    """CPU times on one thread, beside F from the same run."""
    bench, names = Bench(options), options.presets or HEADLINE_PRESETS
    header("PSNR / SSIM", "0.2.0's fast", *names)
    results = {}
    with earlier_release() as earlier_solve:
        for name, x in bench.scenes.items():
            arrays = bench.arrays(x)
            runs = [earlier_solve(*arrays, "fast"), *(cpu_solve(*arrays, p) for p in names)]
            scored = [(score(cube, x, options.convention), seconds) for cube, seconds in runs]
            results[name] = [(s.psnr, s.ssim, seconds) for s, seconds in scored]
            label = name + " †" * (name in options.apart)
            row(label, *(f"{p:.2f} / {s:.3f}" for p, s, _ in results[name]))
    for label, chosen in {"mean": list(results), "mean of †": options.apart}.items():
        if chosen:
            means = np.mean([results[name] for name in chosen], 0)
            row(label, *(f"{p:.2f} / {s:.3f}" for p, s, _ in means))
    seconds = np.mean(list(results.values()), 0)[:, 2]
    row("CPU seconds a scene", *(f"{s:.1f}" for s in seconds))
    row("in units of F", *(f"{s / seconds[0]:.2f}" for s in seconds))
    print(PUBLISHED)


def losses(options: Namespace) -> None:
    """Each preset against its namesake in the earlier release, clean and with noise."""
    bench = Bench(options)
    header("preset", "noise", "0.2.0", "now", "worst change of a scene")
    with earlier_release() as earlier_solve:
        for preset, snr in product(options.presets or ["fast"], (None, 40, 30, 20)):
            psnrs = np.array(
                [
                    [
                        score(solver(*bench.arrays(x, Noise(snr=snr)), preset)[0], x).psnr
                        for solver in (earlier_solve, cpu_solve)
                    ]
                    for x in bench.scenes.values()
                ]
            )
            means = (f"{mean:.2f}" for mean in psnrs.mean(0))
            row(preset, f"{snr} dB SNR" if snr else "none", *means, f"{np.diff(psnrs).min():+.2f}")


def ablation(options: Namespace) -> None:
    bench = Bench(options)
    header("PSNR (seconds)", "no noise", "30 dB SNR")
    study = load_config(Path(__file__).parents[1] / "config/examples/ablation.yaml")
    for name, method in study.config.methods.items():
        settings = resolve(method.preset, method.changes)
        results = (bench.run(settings, noise=noise) for noise in (None, Noise(snr=30)))
        row(name, *(f"{psnr:.2f} ({seconds:.1f})" for psnr, seconds in results))


def theta(options: Namespace) -> None:
    """What the Θ step gains `best`, against spending its time on the inner loop."""
    bench = Bench(options)
    header("best", "PSNR", "seconds")
    for name, changes in {"nested": {}, "R(x) alone": {"network": "none", "steps": 16}}.items():
        psnr, seconds = bench.run(resolve("best", changes))
        row(name, f"{psnr:.2f}", f"{seconds:.1f}")


def adapted(options: Namespace) -> None:
    """The shipped weights beside those of `--weights`."""
    bench = Bench(options)
    for preset in options.presets or ["fast"]:
        header(preset, "shipped", "adapted")
        runs = (bench.each(resolve(preset, {"prior.weights": w})) for w in (None, options.weights))
        for name, *results in zip(bench.scenes, *runs, strict=True):
            row(name, *(f"{psnr:.2f}" for psnr, _ in results))


def noise(options: Namespace) -> None:
    """Undeclared noise, against the best of several fixed weights that are told its level."""
    bench, preset = Bench(options), (options.presets or ["fast"])[0]
    levels = {f"{snr} dB SNR": Noise(snr=snr) for snr in (40, 30, 20)} | {
        "11-bit shot": Noise(bits=11)
    }
    fixed, gains = {"calibration.estimate_noise": False}, (0.5, 1, 2)
    header("noise", f"{preset}, undeclared", *(f"told, gain {gain}" for gain in gains), "gap-tv")
    for name, level in levels.items():
        told = [
            bench.run(
                resolve(preset, fixed | {"calibration.noise_gain": g}), noise=level, declared=True
            )
            for g in gains
        ]
        blind, gap = (bench.run(resolve(method), noise=level) for method in (preset, "gap-tv"))
        results = blind, *told, gap
        row(name, *(f"{psnr:.2f}" for psnr, _ in results))


def calibration(options: Namespace) -> None:
    """What self-calibration costs when there is nothing to find, and what a dark level costs."""
    bench, preset = Bench(options), (options.presets or ["fast"])[0]
    parts = ("check", "align", "estimate_dark", "estimate_noise", "holdout")
    on, off = resolve(preset), resolve(preset, {"calibration": dict.fromkeys(parts, 0)})
    # In turns, and the quickest of each, since other load only ever adds time.
    timings = np.array([[bench.run(on), bench.run(off)] for _ in range(3)]).min(0)
    header(preset, "PSNR", "seconds")
    for name, result in zip(("self-calibrating", "all of it off"), timings, strict=True):
        row(name, *(f"{value:.2f}" for value in result))
    blind = resolve(preset, {"calibration.estimate_dark": False})
    header("dark level over mean signal", preset, "not estimated")
    for dark in (0.02, 1.0):
        row(f"{dark:.0%}", *(f"{bench.run(s, dark=dark)[0]:.2f}" for s in (on, blind)))


def _moved(
    mask: Tensor, down: float, right: float, degrees: float, scale: float, order: int
) -> Tensor:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn, centre = np.array([[cos, -sin], [sin, cos]]) / scale, (np.array(mask.shape[1:]) - 1) / 2
    start = centre - turn @ (centre + np.array([down, right]))
    # Wrapped, so that what moves in at the rim is unrelated to what lies beside it.
    moved = ndimage.affine_transform(mask[0], turn, start, order=order, mode="grid-wrap")
    return torch.from_numpy(moved)[None]


def alignment(options: Namespace) -> None:
    bench, preset = Bench(options), (options.presets or ["fast"])[0]
    moves = {  # down, right, degrees, scale, and the order of the interpolation
        "0.25 px down": (0.25, 0, 0, 1, 3),
        "0.5 px both ways": (0.5, 0.5, 0, 1, 3),
        "0.5 px both ways, linear": (0.5, 0.5, 0, 1, 1),
        "2 px down": (2, 0, 0, 1, 3),
        "2 px left": (0, -2, 0, 1, 3),
        "1.3 px up, 1.5 px right": (-1.3, 1.5, 0, 1, 3),
        "0.2°, scale 1.003": (0, 0, 0.2, 1.003, 3),
    }
    cases = {name: (bench.mask, _moved(bench.mask, *move)) for name, move in moves.items()}
    cases |= {f"the photograph resampled, {name}": cases[name][::-1] for name in list(moves)[:2]}
    header("the mask moved by", preset, "given the true mask", "worst loss", "seconds")
    for name, (given, actual) in cases.items():
        found, known = (
            np.array(bench.each(resolve(preset), masks=(mask, actual))) for mask in (given, actual)
        )
        psnrs = found[:, 0].mean(), known[:, 0].mean(), (known - found)[:, 0].max()
        row(name, *(f"{psnr:.2f}" for psnr in psnrs), f"{found[:, 1].mean():.1f}")
