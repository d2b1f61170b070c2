"""Growth with size and threads, and the hot kernels against their floors."""

import timeit
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from typing import Any

import torch
from common import generated, header, row, solve, timed
from torch.utils.flop_counter import FlopCounterMode

from unprism.devices import solver_memory
from unprism.priors.regularizers.learnt_tiles import LearntTiles
from unprism.priors.regularizers.tiles import Tiles
from unprism.solvers import PRESETS
from unprism.solvers.data_step import Shot
from unprism.study.memory import PeakMemory

SIZES = [(128, 28), (256, 28), (660, 28), (1024, 28), (256, 8), (256, 128)]


def _one_size(size: int, bands: int, preset: str, device: str) -> tuple[float, float]:
    measurement = generated(size, bands)[1]
    with PeakMemory() as memory:
        seconds = timed(solve, measurement, PRESETS[preset], device)[1]
    return seconds, memory.megabytes


def growth(options: Namespace) -> None:
    for preset in options.presets or ["fast"]:
        header(preset, "seconds", "µs a voxel", "peak MB")
        for size, bands in SIZES:
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                seconds, memory = fresh.submit(
                    _one_size, size, bands, preset, options.device
                ).result()
            row(
                f"{size}² x {bands}",
                f"{seconds:.1f}",
                f"{1e6 * seconds / size**2 / bands:.1f}",
                f"{memory:.0f}",
            )


def threads(options: Namespace) -> None:
    """In turns, and the quickest of three, since other load only ever adds time."""
    measurement, most = generated(256, 28)[1], torch.get_num_threads()

    def seconds(preset: str, count: int) -> float:
        torch.set_num_threads(count)
        return timed(solve, measurement, PRESETS[preset])[1]

    header("256² x 28", "seconds, one thread", f"{most} threads", "speed-up")
    for preset in options.presets or ["live", "fast"]:
        turns = [(seconds(preset, 1), seconds(preset, most)) for _ in range(3)]
        one, several = map(min, zip(*turns, strict=True))
        row(preset, f"{one:.2f}", f"{several:.2f}", f"{one / several:.2f}")


def _seconds(work: Callable[[], Any]) -> float:
    return min(timeit.repeat(work, number=5, repeat=8)) / 5


@solver_memory()
def kernels(options: Namespace) -> None:
    """A floor is the larger of compulsory bytes over bandwidth and matrix operations over peak."""
    x, measurement = generated(256, 28)
    (view,), basis = measurement.views, PRESETS["default"].subspace.basis(x)
    operator, y = view.operator, view.y
    z, square, spare = basis.to_coefficients(x), torch.rand(1536, 1536), torch.empty_like(x)
    bandwidth = 2 * x.nbytes / _seconds(lambda: spare.copy_(x))
    peak = 2 * len(square) ** 3 / _seconds(lambda: square @ square)
    print(f"\nCopying: {bandwidth / 1e9:.0f} GB/s. Matrix products: {peak / 1e9:.0f} GFLOP/s.")
    data = Shot(y, operator, basis, torch.ones_like(y), 0.01)
    factors = sum(part.inverses.nbytes + 2 * part.couplings.nbytes for part in data.gram.parts)
    guide = z.clone()
    cases = {
        "H": (lambda: operator.forward(x), x.nbytes),
        "Hᵀ": (lambda: operator.adjoint(y), x.nbytes),
        "E z": (lambda: basis.to_cube(z), 2 * x.nbytes),
        "HE z": (lambda: data.residual(z), z.nbytes),
        "EᵀHᵀ": (lambda: data.change(y), z.nbytes),
        "banded solve": (lambda: data.gram.solve(y), factors),
        "clip at zero": (lambda: basis.clipped_at_zero(z), 2 * x.nbytes),
        "banded factorization, once a round": (
            lambda: Shot(y, operator, basis, y + 1, 0.01).gram,
            factors,
        ),
    }
    for prior, size in product((Tiles, LearntTiles), sorted(LearntTiles.sizes)):
        denoise = prior((size,), 1).denoiser(z, 0.05, basis, torch.Generator())
        cases[f"{prior.__name__}, one tiling of {size} px"] = (
            lambda denoise=denoise: denoise(z, guide),
            3 * x.nbytes,
        )
    header("kernel, 256² x 28", "ms", "floor", "ratio")
    for name, (work, moved) in cases.items():
        with FlopCounterMode(display=False) as counter:
            work()
        seconds, floor = _seconds(work), max(moved / bandwidth, counter.get_total_flops() / peak)
        row(name, f"{1e3 * seconds:.2f}", f"{1e3 * floor:.2f}", f"{seconds / floor:.1f}")
