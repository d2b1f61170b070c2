"""Scenes whose spectra are far from smooth: lasers, LEDs and fluorescent spots."""

import numpy as np
import pytest
import torch
from helpers import scene, shoot
from scipy import ndimage

from unprism.optics import Measurement, Operator, View, random_mask
from unprism.solvers import PRESETS, Solver

MASK = ndimage.gaussian_filter(random_mask((64, 64)).numpy(), 0.5)


def solver(x, preset="fast", snr=40, mask=MASK):
    y = shoot(x, mask)
    y += np.random.RandomState(0).normal(0, np.sqrt(np.mean(y**2)) * 10 ** (-snr / 20), y.shape)
    operator = Operator(torch.from_numpy(mask)[None], tuple(2.0 * np.arange(len(x))))
    return Solver(Measurement((View(torch.from_numpy(y), operator),)), PRESETS[preset])


def line(bands, centre, width):
    return np.exp(-0.5 * ((np.arange(bands) - centre) / width) ** 2)[:, None, None]


@pytest.mark.parametrize(("bands", "width"), [(31, 0.1), (60, 0.1), (60, 1.2)])
def test_lines_stay_in_their_bands(bands, width):
    lamp = sum(line(bands, round(share * bands), width) for share in (0.1, 0.45, 0.85))
    x = scene(64, bands).numpy() * lamp
    found = solver(x).solve().x.numpy()
    assert np.linalg.norm(found - x) < 0.15 * np.linalg.norm(x)
    assert found[lamp.ravel() < 1e-3].sum() < 0.03 * found.sum()


@pytest.mark.parametrize(("bands", "width", "sigma"), [(28, 0.1, 1.3), (28, 1, 2.5), (50, 0.5, 2)])
def test_spots_on_black_peak_in_their_own_bands(bands, width, sigma):
    places = [(10, 12), (14, 48), (31, 30), (33, 9), (50, 20), (54, 52)]
    peaks = np.random.RandomState(1).randint(1, bands - 1, len(places))
    rows, cols = np.indices(MASK.shape)
    x = sum(
        line(bands, peak, width) * np.exp(-0.5 * (np.hypot(rows - row, cols - col) / sigma) ** 2)
        for (row, col), peak in zip(places, peaks, strict=True)
    )
    found = solver(x).solve().x
    assert [int(found[:, row, col].argmax()) for row, col in places] == peaks.tolist()


def test_a_small_object_with_a_broad_spectrum_is_not_taken_for_spots():
    x = np.zeros((28, 64, 64), np.float32)
    x[:, 28:34, 28:34] = scene(64, 28)[:, 18:24, 16:22]
    assert np.linalg.norm(solver(x).solve().x.numpy() - x) < 0.15 * np.linalg.norm(x)


def test_a_bright_object_in_a_dim_scene_keeps_its_colour():
    x = 0.1 * scene(128, 28).numpy()
    rows, cols = np.indices(x.shape[1:])
    disc = np.hypot(rows - 60, cols - 50) < 4
    x[:, disc] = line(28, 20, 7)[:, 0]
    mask = ndimage.gaussian_filter(random_mask(x.shape[1:]).numpy(), 0.5)
    found = solver(x.astype(np.float32), mask=mask).solve().x.numpy()
    assert np.linalg.norm(found - x) < 0.15 * np.linalg.norm(x)


def test_gap_does_not_blow_noise_up_where_the_mask_is_nearly_black():
    x = scene(64, 12).numpy()
    found = solver(x, "gap-tv", 25, random_mask((64, 64)).numpy().clip(min=0.005)).solve().x
    assert found.min() > -0.5
    assert found.max() < 1.5
