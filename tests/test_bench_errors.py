"""A simulated bench's errors, against SciPy."""

import numpy as np
import pytest
from helpers import plain, scene
from scipy import ndimage

import unprism
from unprism.api.capture import measurements
from unprism.cli import main
from unprism.cli.findings import bench_lines
from unprism.optics import random_mask
from unprism.study.config import load_config
from unprism.study.plan import plan
from unprism.study.sources import Digests

CUBE, MASK = scene(32, 8).numpy(), random_mask((32, 32)).numpy()
CUBE /= CUBE.max()


def shot(true_step=2, bow=0, tilt=0, blur=0, end_blur=0, mask_shift=(0, 0), spare=(0, 0)):
    mask, margin = ndimage.shift(MASK, mask_shift, mode="nearest").clip(0, 1), 12
    y = np.zeros((32, 46 + 2 * margin))
    for band, along in enumerate(np.linspace(0, 1, 8)):
        light = np.zeros_like(y)
        light[:, margin : margin + 32] = mask * CUBE[band]
        right = true_step * band + 4 * bow * along * (1 - along)
        move = np.tan(np.radians(tilt)) * right, right
        variance = blur**2 + max(end_blur**2 - blur**2, 0) * (2 * along - 1) ** 2
        moved = ndimage.shift(light, move, order=1, mode="grid-constant")
        y += ndimage.gaussian_filter(moved, variance**0.5)
    return y[:, margin - spare[0] : margin + 46 + spare[1]]


@pytest.mark.parametrize(
    "errors",
    [
        {"true_step": 1.9},
        {"bow": -0.6},
        {"tilt": 2},
        {"blur": 0.8},
        {"blur": 0.7, "end_blur": 1.3},
        {"mask_shift": (0.4, -0.7)},
        {"spare": (3, -2)},
        {"true_step": 2.1, "tilt": -1, "blur": 0.7, "spare": (-1, 4)},
    ],
    ids=str,
)
def test_errors_match_scipy_in_both_axes(errors):
    expected = shot(**errors)
    y = unprism.simulate(plain(CUBE), MASK, **errors)["y"].values
    assert np.linalg.norm(y - expected) < 0.004 * np.linalg.norm(expected)
    turned = errors | {"mask_shift": errors.get("mask_shift", (0, 0))[::-1]}
    down = unprism.simulate(plain(CUBE.swapaxes(1, 2)), MASK.T, direction="down", **turned)
    np.testing.assert_allclose(down["y"].values.T, y, atol=1e-4)


def test_continuous_light_gives_half_of_each_band_to_the_pixels_beside_it():
    y = unprism.simulate(plain(CUBE), MASK, continuous=True)["y"].values
    expected = ndimage.convolve1d(shot(), [0.25, 0.5, 0.25], mode="constant")
    np.testing.assert_allclose(y, expected, atol=1e-4)


def test_the_solver_gets_only_what_a_lab_would_have():
    errors = {"true_step": 1.9, "tilt": 1, "blur": 0.8, "mask_level": 0.1, "mask_shift": (1, 0)}
    snapshot = unprism.simulate(plain(CUBE), MASK, **errors)
    assert snapshot.attrs.pop("simulation")["bench"]["true_step"] == 1.9
    (view,) = measurements(snapshot)[0].views
    assert view.operator.offsets == tuple(range(0, 16, 2))
    assert view.operator.smear is None and not view.known
    photograph = ndimage.gaussian_filter(MASK, 0.8) + 0.1
    np.testing.assert_allclose(view.operator.mask[0], photograph, atol=1e-6)


def test_hot_pixels_leave_the_others_and_their_noise_alone():
    honest, hot = (
        unprism.simulate(plain(CUBE), MASK, snr=30, hot_pixels=share)["y"].values
        for share in (0, 0.02)
    )
    assert 0.01 < (hot != honest).mean() < 0.03
    assert hot[hot != honest].min() >= honest.max()


@pytest.mark.parametrize(
    ("errors", "cause"),
    [
        ({"spare": "1,2,3"}, "two numbers"),
        ({"spare": "0.5,0"}, "spare"),
        ({"blur": 1, "end_blur": 0.5}, "end_blur"),
        ({"optics": "dual", "tilt": 1}, "move the bands apart"),
    ],
)
def test_impossible_errors_are_refused(errors, cause):
    with pytest.raises(unprism.InputError, match=cause):
        unprism.simulate(plain(CUBE), **errors)


def test_a_study_keys_each_bench_apart(tmp_path):
    (tmp_path / "config.yaml").write_text(
        "datasets: {d: {scenes: 'builtin:chart'}}\nseeds: [0, 1]\n"
        "noise: {ideal: {}, tilted: {tilt: 0.5, spare: [0, -2]}, hot: {hot_pixels: 1e-3}}"
    )
    runs = plan(load_config(tmp_path / "config.yaml"), Digests())
    assert len({run.snapshot.name for run in runs}) == 4
    assert {run.snapshot.recipe.bench.spare for run in runs} == {(0, 0), (0, -2)}


def test_the_command_prints_what_it_corrected(capsys):
    errors = ["--true-step", "1.95", "--spare", "0,0", "--mask-shift", "-0,0"]
    assert main(["simulate", "builtin:spheres", "--bin", "2", *errors, "-o", "y.zarr"]) == 0
    brief = ["--preset", "live", "--set", "calibration.bench=true", "--set", "steps=4"]
    assert main(["reconstruct", "y.zarr", *brief, "-o", "x.zarr"]) == 0
    step = capsys.readouterr().out.partition("dispersion: ")[2].partition(" px a band")[0]
    assert float(step) == pytest.approx(1.95, abs=0.01)
    assert bench_lines({}) == []
