"""The layout of a camera is read off its files, and what a user gave is never replaced."""

import numpy as np
import pytest
import torch
from helpers import BRIEF, psnr, scene, shoot
from scipy import ndimage

import unprism
from unprism.api.capture import capture, measurements
from unprism.api.geometry import GeometryRequest, resolve_geometry
from unprism.api.inputs import mask_tensor
from unprism.api.simulate import Simulation
from unprism.data import Raster
from unprism.optics import Geometry

SIZE = 64
X = scene(SIZE, 19, "leaves").numpy()
WIDE = (np.random.RandomState(0).rand(SIZE, 2 * SIZE) < 0.5).astype(np.float32)
BINARY = WIDE[:, :SIZE]
GREY = ndimage.gaussian_filter(BINARY, 0.6)


def raster(values, name="array"):
    values = np.ascontiguousarray(values, np.float32)
    return Raster(values.reshape(-1, *values.shape[-2:]), name)


def captured(y, mask, wavelengths=None, **given):
    return capture(raster(y), raster(mask), GeometryRequest(**given), wavelengths=wavelengths)


def moved(pictures, offsets):
    """Each picture on the detector, that far to the right."""
    padded = np.pad(pictures, ((0, 0), (0, 0), (0, int(np.ceil(max(offsets))))))
    shifts = zip(padded, offsets, strict=True)
    return np.stack([ndimage.shift(p, (0, at), order=1, mode="grid-constant") for p, at in shifts])


def model_error(snapshot, x):
    (view,) = measurements(snapshot)[0].views
    assert view.operator.cube_shape == x.shape
    predicted = view.operator.forward(torch.tensor(np.ascontiguousarray(x)))
    return float((predicted - view.y).nan_to_num().norm() / predicted.norm())


@pytest.mark.parametrize("mask", [BINARY, GREY])
@pytest.mark.parametrize(("step", "bands"), [(1, 19), (1, 12), (1.5, 13), (2, 19), (3, 9), (4, 8)])
def test_the_step_is_read_off_the_snapshot(mask, step, bands):
    y = moved(X[:bands] * mask, step * np.arange(bands)).sum(0)
    assert model_error(captured(y, mask), X[:bands]) < 1e-5


def test_the_step_is_found_in_noise_upwards_and_behind_two_dispersers():
    y = shoot(X, BINARY, 1)
    y += np.random.RandomState(0).normal(0, 0.03 * y.mean(), y.shape)
    assert captured(y.T[::-1], BINARY.T[::-1], direction="up").attrs["geometry"]["bands"] == 19
    y = sum(X[band] * WIDE[:, band : band + SIZE] for band in range(19))
    assert model_error(captured(y, WIDE[:, : SIZE + 18], system="dual"), X) < 1e-5


def test_a_given_step_is_refused_rather_than_replaced():
    y = shoot(X, BINARY, 1)
    assert captured(y, BINARY, step=2).attrs["geometry"]["bands"] == 10
    with pytest.raises(unprism.InputError, match="try --step 1"):
        unprism.reconstruct(y, BINARY, step=2, preset="fast", parameters=BRIEF)


@pytest.mark.parametrize("mask", [BINARY, GREY])
@pytest.mark.parametrize("error", ["continuous", "half a pixel", "short step"])
def test_a_real_benchs_errors_do_not_pass_for_a_step_of_one(mask, error):
    seen = ndimage.shift(mask, (0, 0.5), order=1, mode="wrap") if error == "half a pixel" else mask
    y = moved(X * seen, (1.95 if error == "short step" else 2) * np.arange(19)).sum(0)
    if error == "continuous":
        y = ndimage.convolve1d(y, [0.25, 0.5, 0.25], mode="constant")
    assert captured(y, mask).attrs["geometry"]["bands"] == 19


def test_narrow_lines_leave_the_step_open_unless_the_bands_are_counted():
    x = X[9] * np.exp(-0.5 * (np.arange(19.0) - 9) ** 2)[:, None, None]
    y = shoot(x, BINARY, 1)
    with pytest.warns(UserWarning, match="--step 1"):
        assert captured(y, BINARY).attrs["geometry"]["step"] == 2
    assert captured(y, BINARY, bands=19).attrs["geometry"]["step"] == 1
    assert captured(y, BINARY, 400 + 10.0 * np.arange(19)).attrs["geometry"]["step"] == 1


SLIDING = np.stack([WIDE[:, band : band + SIZE] for band in range(8)])
UNRELATED = np.random.RandomState(1).rand(8, SIZE, SIZE).round()


@pytest.mark.parametrize("masks", [SLIDING, UNRELATED])
def test_masks_that_cover_the_snapshot_disperse_nothing(masks):
    y = (X[:8] * masks).sum(0)
    assert model_error(captured(y, masks), X[:8]) < 1e-5
    for given in ({"step": 2}, {"system": "cassi"}):
        with pytest.raises(unprism.InputError, match="nothing was dispersed"):
            captured(y, masks, **given)


OFFSETS = {
    "one": np.arange(8.0),
    "three": 3 * np.arange(8.0),
    "fractional": 1.5 * np.arange(8),
    "bowed": np.array([0, 1.3, 2.9, 4.6, 6.5, 8.7, 11, 13.4]),
}


@pytest.mark.parametrize("mask", [BINARY, GREY])
@pytest.mark.parametrize("name", OFFSETS)
def test_a_detector_wide_stack_shows_its_own_offsets(mask, name):
    masks = mask * np.linspace(1, 0.6, 8)[:, None, None]
    stack, y = moved(masks, OFFSETS[name]), moved(X[:8] * masks, OFFSETS[name]).sum(0)
    snapshot = captured(y, stack)
    assert snapshot["offset"].values == pytest.approx(OFFSETS[name], abs=0.03)
    assert model_error(snapshot, X[:8]) < 0.005
    simulated = Simulation().run(raster(X[:8] / X[:8].max()), raster(stack))
    assert np.abs(simulated["y"].values * X[:8].max() - y).mean() < 0.005 * y.mean()
    with pytest.raises(unprism.InputError, match=r"move right by .* leave out --step"):
        captured(y, stack, step=2)


@pytest.mark.parametrize("padding", ["flat", "noisy", "wrapped", "own patterns", "upwards"])
def test_a_stacks_padding_does_not_hide_its_layout(padding):
    offsets = 2 * np.arange(8)
    masks = UNRELATED if padding == "own patterns" else np.stack([BINARY] * 8)
    stack, y, x = moved(masks, offsets), moved(X[:8] * masks, offsets).sum(0), X[:8]
    outside = moved(np.ones_like(masks), offsets) == 0
    if padding == "flat":
        stack[outside] = 0.7
    elif padding == "noisy":
        stack[outside] = np.random.RandomState(0).normal(0.05, 0.03, outside.sum())
    elif padding == "wrapped":
        stack = np.stack([np.roll(WIDE[:, : SIZE + 14], at, 1) for at in offsets])
    elif padding == "upwards":
        stack, y, x = (np.flip(a.swapaxes(-1, -2), -2) for a in (stack, y, x))
    assert model_error(captured(y, stack), x) < 1e-5


def test_what_was_given_beats_the_record_which_beats_the_default():
    recorded = Geometry(direction="left", offsets=(0, 1, 3), bands=3)
    assert resolve_geometry(GeometryRequest(), recorded) == recorded
    right = resolve_geometry(GeometryRequest(direction="right"), recorded)
    assert (right.direction, right.offsets) == ("right", recorded.offsets)
    assert resolve_geometry(GeometryRequest(step=2), recorded) == Geometry(direction="left")
    assert resolve_geometry(GeometryRequest(step=3)) == Geometry(step=3)


@pytest.mark.parametrize("mask", [BINARY, GREY / GREY.max()])
@pytest.mark.parametrize(("peak", "hot"), [(1, 1.6), (1, 40), (900, 4095), (900, 65535)])
def test_hot_pixels_do_not_set_a_masks_units(mask, peak, hot):
    assert np.array_equal(mask_tensor(raster(mask))[0], mask)
    photograph = peak * mask
    photograph[20, 30] = photograph[41, 7:9] = hot
    found, honest = mask_tensor(raster(photograph))[0].numpy(), photograph != np.float32(hot)
    np.testing.assert_allclose(found[honest], mask[honest], atol=1e-6)
    assert found.max() == pytest.approx(1)


def test_pinholes_are_not_hot_pixels():
    pinholes = np.zeros((SIZE, SIZE))
    pinholes[::20, ::20] = 1
    assert np.array_equal(mask_tensor(raster(pinholes))[0], pinholes)


def test_a_hot_pixel_in_the_mask_does_not_damage_the_cube():
    x = X[:8]
    y, photograph = shoot(x, BINARY), 900 * BINARY
    photograph[20, 30] = 65535
    honest, cube = (unprism.reconstruct(y, m, preset="fast") for m in (BINARY, photograph))
    assert cube.left_out["hot_in_mask"] == 8
    assert psnr(cube["x"], x) > psnr(honest["x"], x) - 0.1
