"""A lab's snapshot: unknown noise, raw counts, bad pixels, a mask that has moved or is wrong."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import BRIEF, plain, psnr, scene, shoot
from scipy import ndimage

import unprism
from unprism.api.capture import capture, measurements
from unprism.api.geometry import GeometryRequest
from unprism.data import Raster
from unprism.optics import random_mask
from unprism.parameters import resolve
from unprism.solvers import Solver

X = scene(96, 10)
MASK = ndimage.gaussian_filter(random_mask((96, 96)).numpy(), 0.6)
Y = shoot(X, MASK)


def fast(y, mask=MASK, **options):
    return unprism.reconstruct(y, mask, **{"preset": "fast"} | options)


@pytest.fixture(scope="module")
def clean():
    return fast(Y)


def test_an_aligned_mask_is_left_alone(clean):
    assert clean.alignment["shift_down_px"] == clean.alignment["shift_right_px"] == 0
    assert clean.alignment["scale"] == 1
    assert clean.left_out == {"saturated": 0, "dead": 0, "nan": 0, "hot": 0}
    assert np.abs(shoot(clean["x"].values, MASK) - Y).mean() < 0.005 * Y.mean()


@pytest.mark.parametrize("snr", [20, 35])
def test_undeclared_noise_is_found_and_weighted(snr):
    snapshot = unprism.simulate(plain(X), MASK, snr=snr)
    y, told = snapshot["y"].values, fast(snapshot)
    blind = fast(y)
    assert blind.fit["noise_sigma"] == pytest.approx(snapshot.noise_sigma, rel=0.35)
    assert psnr(blind["x"], X) > psnr(told["x"], X) - 0.3
    assert psnr(blind["x"], X) > psnr(fast(y, preset="gap-tv")["x"], X) + 2


def test_declared_noise_lowers_the_fidelity_weight():
    snapshot, fixed = (
        unprism.simulate(plain(X), MASK, snr=25),
        {"calibration.estimate_noise": False},
    )
    told, untold = (
        psnr(fast(y, parameters=fixed)["x"], X) for y in (snapshot, snapshot["y"].values)
    )
    assert told > untold + 3


@pytest.mark.parametrize(("shift", "degrees"), [((0.5, -0.5), 0), ((-1.3, 2), 0), ((0, 0), 0.5)])
def test_a_moved_mask_is_found(shift, degrees):
    moved = ndimage.shift(
        ndimage.rotate(MASK, -degrees, reshape=False, mode="reflect"), shift, mode="reflect"
    )
    y = shoot(X, moved)
    cube = fast(y)
    found = [cube.alignment[name] for name in ("shift_down_px", "shift_right_px", "rotation_deg")]
    assert found == pytest.approx([*shift, degrees], abs=0.06)
    assert psnr(cube["x"], X) > psnr(fast(y, parameters={"calibration.align": False})["x"], X) + 4


@pytest.mark.parametrize(("shift", "order"), [((0.5, 0.5), 1), ((-1.3, 1.5), 3), ((0, -2), 0)])
def test_a_moved_mask_costs_under_a_decibel(shift, order):
    x = scene(96, 10, "leaves")
    moved = ndimage.shift(MASK, shift, order=order, mode="grid-wrap")
    y = shoot(x, moved)
    assert psnr(fast(y)["x"], x) > psnr(fast(y, moved)["x"], x) - 1


def test_the_mask_is_never_sharpened_along_the_dispersion():
    found = fast(Y, ndimage.gaussian_filter(MASK, 0.5)).alignment
    assert found["blur_down_px2"] < -0.05
    assert found["blur_across_px2"] == 0


@pytest.mark.parametrize("factor", [4000, 1e-12])
def test_units_do_not_matter(clean, factor):
    scaled = fast(Y * factor)["x"].values / factor
    assert np.abs(scaled - clean["x"].values).mean() < 1e-3
    assert psnr(scaled, X) == pytest.approx(psnr(clean["x"], X), abs=0.1)


def test_dark_frame_and_bad_pixels():
    dark = np.random.RandomState(0).randint(90, 110, Y.shape)
    gain = 4100 / np.quantile(Y, 0.997)
    raw = np.minimum(np.rint(Y * gain + dark), 4095).astype(np.float32)
    raw[20:70:10, 40], raw[33, 50:53] = 0, np.nan
    cube = fast(raw, dark=dark)
    assert cube.left_out == {"saturated": (raw == 4095).sum(), "dead": 5, "nan": 3, "hot": 0}
    assert psnr(cube["x"] / gain, X) > psnr(fast(np.rint(Y * gain))["x"] / gain, X) - 1
    assert np.isnan(cube["residual"]).sum() == sum(cube.left_out.values())


@pytest.mark.parametrize("share", [-0.05, 0.02, 3])
def test_a_dark_level_is_found_without_a_dark_frame(clean, share):
    level = share * float(Y.mean())
    cube = fast(Y + level)
    assert cube.fit["dark_level"] == pytest.approx(level, abs=0.002 * float(Y.mean()))
    assert psnr(cube["x"], X) == pytest.approx(psnr(clean["x"], X), abs=0.1)


@pytest.mark.parametrize("level", [0, 0.5])
def test_a_dual_disperser_gets_a_dark_level_only_if_it_is_clear(level):
    snapshot = unprism.simulate(plain(X), optics="dual")
    cube = fast(snapshot["y"].values + level, snapshot["mask"], optics="dual", parameters=BRIEF)
    assert cube.fit.get("dark_level") == (pytest.approx(level, abs=0.02) if level else None)


def test_gap_finds_a_dark_level_too():
    changes = {"calibration.estimate_dark": True}
    cube = fast(Y + 0.5, preset="gap-tv", parameters=changes)
    assert cube.fit["dark_level"] == pytest.approx(0.5, abs=0.02)
    assert psnr(cube["x"], X) > psnr(fast(Y, preset="gap-tv")["x"], X) - 0.5


def test_no_dark_level_is_sought_where_every_pixel_gets_the_same_light():
    mask = np.eye(4)[np.random.RandomState(0).randint(4, size=(32, 32))]
    cube = fast((plain(scene(32, 4)) * mask).sum(-1), mask, optics="video", parameters=BRIEF)
    assert "dark_level" not in cube.fit


def test_held_out_pixels_do_not_reach_the_fit():
    changes = BRIEF | {
        "calibration.check": False,
        "calibration.align": False,
        "calibration.bench": False,
    }
    (measurement,) = measurements(
        capture(Raster(Y[None], "y"), Raster(MASK[None], "mask"), GeometryRequest())
    )
    solver = Solver(measurement, resolve("fast", changes))
    (view,), start = solver.look.views, solver.start()
    assert 0.01 < view.held_out.float().mean() < 0.03

    def first_round(pixels):
        solver.look = replace(solver.look, views=(replace(view, y=view.y + 0.5 * pixels),))
        return solver.step(start)

    honest, spoilt = first_round(0), first_round(view.held_out)
    assert (spoilt.x - honest.x).abs().max() < 1e-6
    assert spoilt.history[0]["held_out_error"] > 2 * honest.history[0]["held_out_error"]
    # As many fitted pixels do change it.
    assert (first_round(view.held_out.roll(1, 0)).x - honest.x).abs().max() > 0.01


@pytest.mark.parametrize(
    ("mask", "options", "cause"),
    [
        (MASK[::-1], {}, "does fit when flipped top to bottom"),
        (MASK.T, {}, "does fit when transposed"),
        (1 - MASK, {}, "does fit when inverted"),
        (random_mask((96, 96), seed=5).numpy(), {}, "pattern is not in the snapshot"),
        (MASK, {"direction": "down"}, "try --direction right or left"),
        (MASK, {"step": 4}, "try --step 2"),
        (MASK, {"step": 3}, "try --step 2"),
    ],
)
def test_a_wrong_mask_or_geometry_is_named(mask, options, cause):
    with pytest.raises(unprism.InputError, match=cause):
        fast(Y, mask, **options)


def test_video_whose_shots_disagree_about_a_dark_level():
    frames, mask = plain(scene(48, 2)[:1].expand(4, -1, -1)), plain(random_mask((4, 48, 48)))
    lit = (frames * mask).sum(-1)
    shots = [lit + 0.5, lit]
    alone = [fast(y, mask, optics="video").fit.get("dark_level") for y in shots]
    assert alone == [pytest.approx(0.5, abs=0.02), None]
    for order in (shots, shots[::-1]):
        cube = fast(np.stack(order, -1), mask, optics="video")
        assert cube.fit["dark_level"] == pytest.approx(0.25, abs=0.01)
        assert psnr(cube["x"], np.tile(np.moveaxis(frames, -1, 0), (2, 1, 1))) > 30


def test_video_with_many_snapshots():
    still = scene(64, 2)[0].numpy()
    frames = np.stack([np.roll(still, k // 2, 1) for k in range(12)], -1)
    mask = plain(random_mask((4, 64, 64)))
    y = np.stack([(frames[..., k : k + 4] * mask).sum(-1) for k in (0, 4, 8)], -1)
    simulated = unprism.simulate(frames, mask, optics="video", normalize="none")
    np.testing.assert_allclose(plain(simulated["y"]), y, atol=1e-6)
    cube = fast(y, mask, optics="video")
    assert cube["x"].shape == (12, 64, 64)
    assert unprism.evaluate(cube, frames)["psnr"] > 28
