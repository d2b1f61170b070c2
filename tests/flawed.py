"""Generated scenes on flawed benches, which the benchmarks' SciPy simulator shoots."""

import runpy
from functools import cache

import numpy as np
from helpers import ROOT, scene
from scipy import ndimage

Flaws = runpy.run_path(str(ROOT / "benchmarks/flaws.py"))["Flaws"]
BANDS, ROWS, COLS = 16, 48, 128
_CELLS = (np.random.RandomState(0).rand(2, ROWS, COLS) < 0.5).astype(np.float32)
MASKS = {"binary": _CELLS[0], "grey": ndimage.gaussian_filter(_CELLS[1], 0.55)}


@cache
def strip(name="spheres"):
    return scene(COLS, BANDS, name).numpy()[:, 40 : 40 + ROWS]


def shot(mask="binary", name="spheres", **flaws):
    """The snapshot and the mask's photograph."""
    return Flaws(**flaws).shoot(strip(name), MASKS[mask])
