"""Hot pixels and cosmic rays are left out, and glints and stars are not."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import BRIEF, scene, shoot
from scipy import ndimage

import unprism
from unprism.calibration.outliers import screen
from unprism.io.checkpoints import Checkpoints
from unprism.optics import Measurement, Operator, View
from unprism.solvers import PRESETS, Solver

SIZE, BANDS = 96, 12
X = scene(SIZE, BANDS).numpy()
BINARY = (np.random.default_rng(0).random((SIZE, SIZE)) < 0.5).astype(np.float32)
MASKS = {"binary": BINARY, "grey": ndimage.gaussian_filter(BINARY, 0.6)}


def photographed(x, mask, optics="right"):
    """The snapshot at 40 dB, and the operator that a solver would be given."""
    offsets = tuple(2.0 * band for band in range(BANDS))
    if optics == "right":
        y, operator = shoot(x, mask), Operator(torch.tensor(mask)[None], offsets)
    elif optics == "down":
        y, operator = shoot(x, mask).T, Operator(torch.tensor(mask.T.copy())[None], offsets, -2)
    else:  # a dual disperser, or video
        masks = np.stack([np.roll(mask, 2 * band, 1) for band in range(BANDS)])
        y, operator = (masks * x).sum(0), Operator(torch.tensor(masks), (0.0,) * BANDS)
    noise = np.random.default_rng(1).normal(0, 0.01 * np.sqrt(np.mean(y**2)), y.shape)
    return (y + noise).astype(np.float32), operator


def hits(y, shape=((0, 0),), strength=(0.7, 3)):
    """What hits of this shape add to 0.2% of the pixels, as shares of the brightest one."""
    random, added = np.random.default_rng(2), np.zeros_like(y)
    while np.count_nonzero(added) < 0.002 * y.size:
        row, col = (random.integers(side - 6) for side in y.shape)
        for down, right in shape:
            added[row + down, col + right] = y.max() * random.uniform(*strength)
    return added


def found(y, operator):
    y = torch.tensor(y).double()
    return screen(y, y.isfinite(), operator).hot.numpy()


def stars(width, line_width):
    random, pixels = np.random.default_rng(3), np.arange(SIZE)
    x = np.zeros_like(X)
    for row, col in random.uniform(5, SIZE - 5, (15, 2)):
        spot = np.exp(-((pixels[:, None] - row) ** 2 + (pixels - col) ** 2) / (2 * width**2))
        line = np.exp(-0.5 * ((np.arange(BANDS) - random.integers(BANDS)) / line_width) ** 2)
        x += random.uniform(0.3, 1) * line[:, None, None] * spot
    return x


SHAPES = {
    "pixel": [(0, 0)],
    "cluster": [(0, 0), (0, 1), (1, 0), (1, 1)],
    "streak along a row": [(0, k) for k in range(5)],
    "slanting streak": [(k, k // 2) for k in range(6)],
}


@pytest.mark.parametrize("optics", ["right", "down", "dual"])
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("shape", SHAPES)
def test_strong_hits_are_found_before_the_solve(shape, mask, optics):
    y, operator = photographed(X, MASKS[mask], optics)
    assert not found(y, operator).any()
    added = hits(y, SHAPES[shape])
    hot = found(y + added, operator)
    assert hot[added > 0].all()
    assert hot.sum() <= 2 * np.count_nonzero(added)


@pytest.mark.parametrize(("gain", "dark"), [(1e-20, 0), (1e20, 0), (100, 5000)])
def test_units_a_dark_level_and_missing_pixels_do_not_matter(gain, dark):
    y, operator = photographed(X, MASKS["grey"])
    added = hits(y)
    y[::9, ::7] = np.nan
    hot = found((y + added) * gain + dark, operator)
    np.testing.assert_array_equal(hot, (added > 0) & np.isfinite(y))


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("optics", ["right", "down"])
def test_glints_of_one_pixel_are_kept_beside_hot_pixels(mask, optics):
    x = 0.05 * X
    x[:, 10::17, 12::23] = 1
    y, operator = photographed(x, MASKS[mask], optics)
    glints = photographed(x - 0.05 * X, MASKS[mask], optics)[0] > 0.1
    added = hits(y) * ~glints
    hot = found(y + added, operator)
    assert not hot[glints].any()
    assert hot[added > 0].mean() > 0.9


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(("width", "line_width"), [(0.8, 0.1), (1, 1.2), (1.5, 0.1)])
def test_stars_of_one_line_are_kept(mask, width, line_width):
    y, operator = photographed(stars(width, line_width), MASKS[mask])
    assert not found(y, operator).any()
    added = hits(y)
    assert found(y + added, operator)[added > 0].mean() > 0.9


def test_a_thin_line_of_one_colour_is_kept():
    x = np.zeros_like(X)
    x[4, :, 40] = 1
    assert not found(*photographed(x, BINARY)).any()


def test_single_photons_in_the_dark_are_kept():
    y, operator = photographed(X, BINARY)
    counts = np.random.default_rng(4).poisson(0.1 * y.clip(0) / y.mean())
    assert not found(counts, operator).any()


def solved(y, **changes):
    return unprism.reconstruct(y, MASKS["grey"], preset="fast", parameters=changes)


def psnr(cube):
    return -10 * np.log10(np.mean((cube["x"].values - X) ** 2))


Y, OPERATOR = photographed(X, MASKS["grey"])


@pytest.fixture(scope="module")
def clean():
    return solved(Y)


def test_faint_hits_of_even_strengths_are_not_taken_for_the_scenes_own_spikes():
    assert solved(Y + hits(Y, strength=(0.03, 0.2)), seed=2).left_out["hot"] >= 20


@pytest.mark.parametrize("strength", [(0.7, 3), (0.03, 0.2)])
def test_hot_pixels_cost_under_half_a_decibel(clean, strength):
    added = hits(Y, strength=strength)
    cube = solved(Y + added)
    assert psnr(cube) > psnr(clean) - 0.5
    left_out = np.isnan(cube["residual"].values)
    assert clean.left_out["hot"] == 0
    assert cube.left_out["hot"] == left_out.sum()
    assert left_out[added > 0].mean() > 0.8
    assert cube.alignment == clean.alignment
    assert cube.fit["held_out_error"] == pytest.approx(clean.fit["held_out_error"], rel=0.15)


def test_the_search_can_be_turned_off():
    cube = solved(Y + hits(Y), **BRIEF, **{"calibration.find_hot_pixels": False})
    assert cube.left_out["hot"] == 0
    assert np.isfinite(cube["residual"]).all()


def test_hot_pixels_that_a_fit_found_survive_a_checkpoint(tmp_path):
    view = View(torch.tensor(Y + hits(Y, strength=(0.06, 0.12))), OPERATOR)
    solver = Solver(Measurement((view,)), replace(PRESETS["fast"], rounds=2))
    state = solver.step(solver.start())
    assert state.calibrations[0].hot.any()
    checkpoints = Checkpoints(tmp_path, "key")
    checkpoints.save(state, 0.0)
    assert torch.equal(solver.step(checkpoints.latest()[0]).x, solver.step(state).x)


def test_a_dark_level_does_not_flatter_the_errors():
    plain, lifted = (solved(Y + level, **BRIEF) for level in (0, 5 * Y.mean()))
    for name in ("residual", "held_out_error"):
        assert lifted.fit[name] == pytest.approx(plain.fit[name], rel=0.25)
        history = f"history_{name}"
        assert float(lifted[history][1]) == pytest.approx(float(plain[history][1]), rel=0.25)
