"""How well the verdict tells ruined cubes from good ones, on simulated benches.

python benchmarks/verdict.py DATA [SCENE ...]

DATA holds suite/, masks/ and video/. A solve's loss is the PSNR that it lacks against the same
scene, mask, noise and preset on an ideal bench.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from common import header, row
from flaws import Flaws
from scipy.io import loadmat
from trials import KEPT_APART, Trial, scene_names

import unprism

IDEAL = "ideal bench"
ROWS, COLS = 48, 160
# Losses in dB. A solve between these is neither good nor bad.
GOOD, BAD = 2.0, 5.0


@dataclass(frozen=True)
class Judged:
    scene: str
    family: str
    kind: str
    loss: float
    doubtful: bool


def trials(data: Path, scene: str, seed: int) -> Iterator[tuple[str, str, Trial, Trial]]:
    """Each one's family and kind, itself, and the same solve on an ideal bench."""
    random, plain = np.random.default_rng(seed), Trial(data, scene, size=(ROWS, COLS))
    setups = {
        "plain": plain,
        "binary mask": replace(plain, mask="binary"),
        "30 dB SNR": replace(plain, flaws=Flaws(snr=30)),
        "live": replace(plain, preset="live"),
        "no noise": replace(plain, flaws=Flaws(snr=200)),
        "18 dB SNR": replace(plain, flaws=Flaws(snr=18)),
        "shot noise": replace(plain, flaws=Flaws(photons=300)),
        "lasers": replace(plain, lasers=True),
        "small": replace(plain, size=(32, 48)),
        "gap-tv": replace(plain, preset="gap-tv"),
    }
    for kind, setup in setups.items():
        yield IDEAL, kind, setup, setup

    def size(low: float, high: float) -> float:
        return float(random.uniform(low, high))

    def signed(low: float, high: float) -> float:
        return size(low, high) * float(random.choice([-1, 1]))

    families = {
        "within the search's range": {
            "prism": {"step": 2 + signed(0.01, 0.06), "bow": signed(0, 1), "tilt": signed(0, 1)},
            "mask": {"moved": (signed(0, 2), signed(0, 1)), "level": size(0, 0.1)},
            "light": {"continuous": True, "blur": size(0.3, 0.7)},
        },
        "beyond its range": {
            "step": {"step": 2 + signed(0.17, 0.3)},
            "bow": {"bow": signed(2.5, 4)},
            "tilt": {"tilt": signed(3, 6)},
            "moved": {"moved": (signed(4, 7), signed(0, 5))},
        },
        "not in the model": {
            "bent mask": {"ripple": size(0.3, 1)},
            "changed cells": {"stuck": size(0.03, 0.2)},
            "gamma": {"gamma": size(1.1, 1.8)},
            "glare": {"glare": size(0.1, 0.4)},
            "uneven bands": {"jitter": size(0.3, 1)},
        },
        "search off": {
            "step": {"step": 2 + signed(0.02, 0.08)},
            "tilt": {"tilt": signed(0.4, 1.5)},
            "cut": {"spare": (0, -2)},
            "level": {"level": size(0.05, 0.2)},
        },
    }
    for family, kinds in families.items():
        for kind, errors in kinds.items():
            names = ["plain", "plain", "binary mask", "30 dB SNR"]
            setup = setups[random.choice(names + 2 * ["live"] * (family == "search off"))]
            # Without the check, which would refuse the worst and leave nothing to judge.
            off = ("check", "bench") if family == "search off" else ("check",)
            yield family, kind, replace(setup, flaws=replace(setup.flaws, **errors), off=off), setup
    yield "wrong mask", "flipped", replace(plain, flipped=True, off=("check",)), plain


def other_optics(data: Path, scene: str, index: int) -> Iterator[Judged]:
    """On ideal benches. Each scene stands for another part of the video."""
    crop = 104, 48, ROWS, COLS
    dual = unprism.simulate(data / f"suite/{scene}.mat", optics="dual", crop=crop, snr=40)
    video = loadmat(data / "video/traffic.mat")
    part = np.s_[20 * index : 20 * index + ROWS, :COLS]
    y, masks = video["meas"][part][..., index % 6], video["mask"][part]
    cubes = {
        "dual": unprism.reconstruct(dual, preset="live", progress=False),
        "video": unprism.reconstruct(y, masks, optics="video", preset="live", progress=False),
    }
    for kind, cube in cubes.items():
        yield Judged(scene, IDEAL, kind, 0.0, cube.attrs["verdict"]["doubtful"])


def judged(data: Path, scene: str, seed: int) -> Iterator[Judged]:
    index, psnr = scene_names(data).index(scene), {}
    for family, kind, trial, ideal in trials(data, scene, 1000 * seed + index):
        outcome = trial.run()
        psnr[trial] = outcome.psnr
        doubtful = outcome.attrs["verdict"]["doubtful"]
        yield Judged(scene, family, kind, psnr[ideal] - outcome.psnr, doubtful)
    yield from other_optics(data, scene, index)


def flagged(solves: list[Judged]) -> list[str]:
    """Of the bad ones, those between, and the good ones."""
    classes = (
        [solve.doubtful for solve in solves if low < solve.loss <= high]
        for low, high in ((BAD, np.inf), (GOOD, BAD), (-np.inf, GOOD))
    )
    return [f"{sum(flags)} of {len(flags)}" if flags else "" for flags in classes]


def report(solves: list[Judged]) -> None:
    classes = f"lost over {BAD:g} dB", f"{GOOD:g} to {BAD:g} dB", f"under {GOOD:g} dB"
    header("flagged", *classes)
    row("tuning scenes", *flagged([solve for solve in solves if solve.scene not in KEPT_APART]))
    row("scenes kept apart", *flagged([solve for solve in solves if solve.scene in KEPT_APART]))
    for family in dict.fromkeys(solve.family for solve in solves):
        row(family, *flagged([solve for solve in solves if solve.family == family]))
    header("misjudged", "bench", "loss, dB")
    for solve in solves:
        if solve.loss <= GOOD if solve.doubtful else solve.loss > BAD:
            row(solve.scene, f"{solve.family}: {solve.kind}", f"{solve.loss:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scenes", nargs="*")
    parser.add_argument("--seed", type=int, default=1, help="of the errors; limits were set on 0")
    options = parser.parse_args()
    scenes = options.scenes or scene_names(options.data)
    report([solve for scene in scenes for solve in judged(options.data, scene, options.seed)])


if __name__ == "__main__":
    main()
