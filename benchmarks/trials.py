"""Solves of flawed snapshots through the public API, scored against their scenes."""

import time
import warnings
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from flaws import Flaws
from scipy.io import loadmat

import unprism

# No threshold was chosen on these.
KEPT_APART = ("cave_fake_and_real_peppers", "cave_oil_painting", "kaist_crop03")
# How a camera that disperses to the right is turned, to disperse another way. Each undoes itself.
TURNS = {
    "right": lambda pictures: pictures,
    "left": lambda pictures: pictures[..., ::-1],
    "down": lambda pictures: pictures.swapaxes(-1, -2),
    "up": lambda pictures: pictures[..., ::-1, ::-1].swapaxes(-1, -2),
}


@dataclass(frozen=True)
class Outcome:
    psnr: float  # of the whole cube
    cpu_seconds: float
    attrs: dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """`data` is a folder with suite/SCENE.mat and masks/MASK256.mat."""

    data: Path
    scene: str
    flaws: Flaws = field(default_factory=Flaws)
    mask: str = "grey"
    size: tuple[int, int] = (64, 256)
    direction: str = "right"
    lasers: bool = False  # only three bands are lit
    flipped: bool = False  # the photograph is upside down
    preset: str = "fast"
    off: tuple[str, ...] = ()  # switches under `calibration`

    def truth(self) -> np.ndarray:
        rows, cols = (slice((256 - side) // 2, (256 + side) // 2) for side in self.size)
        cube = _stored(self.data / f"suite/{self.scene}.mat", "img")[rows, cols].transpose(2, 0, 1)
        if self.lasers:
            cube = cube * np.isin(np.arange(len(cube)), (3, 14, 24))[:, None, None]
        return cube / cube.max()

    def run(self) -> Outcome:
        truth, turned = self.truth(), TURNS[self.direction]
        mask = _stored(self.data / f"masks/{self.mask}256.mat", "mask")
        y, photograph = self.flaws.shoot(truth, mask[: self.size[0], : self.size[1]])
        began = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            cube = unprism.reconstruct(
                turned(y),
                turned(photograph[::-1] if self.flipped else photograph),
                direction=self.direction,
                preset=self.preset,
                parameters={f"calibration.{switch}": False for switch in self.off},
                device="cpu",
                progress=False,
            )
        seconds = time.process_time() - began
        # Spare columns come back as dark bands, and cut ones take their bands with them.
        x, first = turned(cube["x"].values), self.flaws.spare[0] // 2
        x, truth = x[max(first, 0) :], truth[max(-first, 0) :]
        error = x[: len(truth)].clip(0, 1) - truth[: len(x)]
        return Outcome(float(-10 * np.log10(np.mean(error**2))), seconds, dict(cube.attrs))


def scene_names(data: Path) -> list[str]:
    return sorted(path.stem for path in (data / "suite").glob("*.mat"))


@cache
def _stored(path: Path, name: str) -> np.ndarray:
    return loadmat(path)[name].astype("float32")
