import subprocess
from pathlib import Path

import numpy as np
import torch

from unprism.metrics import score
from unprism.optics import Geometry, random_mask
from unprism.scenes.builtin import builtin_scene

ROOT = Path(__file__).parents[1]
BRIEF = {"rounds": 3, "steps": 3}


def scene(size=48, bands=8, name="spheres"):
    return torch.from_numpy(builtin_scene(name, size, bands).values)


def plain(cube):
    return np.ascontiguousarray(np.moveaxis(np.asarray(cube), 0, -1))


def camera(shape, **geometry):
    geometry, shape = Geometry(**geometry), tuple(shape)
    mask = random_mask(geometry.optics.mask_shape(shape, geometry))
    return geometry.optics.operator(shape, mask, geometry)


def psnr(estimate, truth):
    return score(estimate, truth).psnr


def shoot(x, mask, step=2):
    """CASSI written out by hand, apart from the code under test."""
    bands, rows, cols = x.shape
    y = np.zeros((rows, cols + step * (bands - 1)), np.float32)
    for band in range(bands):
        y[:, step * band : step * band + cols] += np.asarray(x[band]) * np.asarray(mask)
    return y


def save_capture(size=48, bands=8):
    x, mask = scene(size, bands), random_mask((size, size)).numpy()
    np.save("y.npy", shoot(x, mask))
    np.save("mask.npy", mask)
    return x


def run(*command, ok=True, cwd=None):
    ended = subprocess.run(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300
    )
    assert (ended.returncode == 0) == ok, ended.stdout
    return ended.stdout


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
