"""Each preset's scores on generated 28-band scenes, pinned so that a small loss is noticed."""

import numpy as np
import pytest
from helpers import plain, scene, shoot
from scipy import ndimage

import unprism
from unprism.metrics import score
from unprism.optics import random_mask

SIDE = 64
MASK = ndimage.gaussian_filter(random_mask((SIDE, SIDE)).numpy(), 0.5)
LEAVES = scene(2 * SIDE, 28, "leaves")[:, 32:96, 32:96].numpy()


def clean():
    return LEAVES, shoot(LEAVES, MASK), MASK, {}


def noisy():
    y = shoot(LEAVES, MASK)
    noise = np.random.RandomState(0).normal(0, np.sqrt(np.mean(y**2)) / 10**1.5, y.shape)
    return LEAVES, y + noise, MASK, {}


def moved():
    return LEAVES, shoot(LEAVES, ndimage.shift(MASK, (0.4, -0.7), mode="reflect")), MASK, {}


def lines():
    x = LEAVES * np.isin(np.arange(28), (3, 14, 24))[:, None, None]
    return x, shoot(x, MASK), MASK, {}


def video():
    frames = np.stack([np.roll(LEAVES[20], frame, 1) for frame in range(8)])
    masks = random_mask(frames.shape).numpy()
    return frames, (frames * masks).sum(0), plain(masks), {"optics": "video"}


# PSNR over the whole cube, SSIM and SAM.
PINS = {
    (clean, "live"): (26.64, 0.8425, 5.54),
    (noisy, "live"): (23.41, 0.7091, 8.16),
    (moved, "live"): (25.71, 0.8113, 6.58),
    (lines, "live"): (37.62, 0.8956, 5.76),
    (video, "live"): (26.42, 0.9310, 7.49),
    (clean, "fast"): (32.04, 0.9596, 2.57),
    (noisy, "fast"): (24.64, 0.7592, 6.07),
    (moved, "fast"): (28.67, 0.9390, 3.60),
    (lines, "fast"): (45.50, 0.9800, 1.81),
    (video, "fast"): (31.10, 0.9932, 2.81),
    (clean, "default"): (32.98, 0.9683, 2.31),
    (noisy, "default"): (24.61, 0.7660, 6.09),
    (moved, "default"): (29.34, 0.9510, 3.28),
    (lines, "default"): (47.48, 0.9842, 1.56),
    (video, "default"): (30.62, 0.9946, 2.70),
    (clean, "best"): (33.36, 0.9703, 2.26),
    (clean, "untrained"): (32.30, 0.9621, 2.48),
    (clean, "gap-tv"): (19.54, 0.4861, 13.23),
    (noisy, "gap-tv"): (19.15, 0.4507, 15.02),
    (moved, "gap-tv"): (18.38, 0.4402, 14.82),
    (lines, "gap-tv"): (31.91, 0.7209, 9.94),
    (video, "gap-tv"): (21.09, 0.6870, 14.28),
    (clean, "admm-tv"): (16.72, 0.3932, 18.86),
}


def scores(case, preset):
    truth, y, mask, options = case()
    x = unprism.reconstruct(y, mask, preset=preset, **options)["x"].values
    found = score(x, truth)
    return -10 * np.log10(np.mean((x.clip(0, 1) - truth) ** 2)), found.ssim, found.sam


@pytest.mark.parametrize(("case", "preset"), PINS)
def test_scores_stay_where_they_are(case, preset):
    psnr, ssim, sam = scores(case, preset)
    pinned_psnr, pinned_ssim, pinned_sam = PINS[case, preset]
    # A clear gain fails too, so that the pin is raised and guards it. 0.2 dB is 5% of a squared
    # error such as 1 - SSIM, and SAM, a mean over pixels, scatters about as much.
    assert pinned_psnr - 0.2 < psnr < pinned_psnr + 0.5
    assert 1 - ssim < 1.05 * (1 - pinned_ssim) + 1e-4
    assert sam < 1.05 * pinned_sam + 0.01


@pytest.mark.parametrize("seed", [1, 2])
def test_a_soft_mask_is_not_taken_for_the_detectors_blur(seed):
    _, y, mask, _ = moved()
    cube = unprism.reconstruct(y, mask, preset="fast", seed=seed, parameters={"steps": 9})
    assert "blur_px" not in cube.attrs["bench"]
