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
    (clean, "live"): (26.68, 0.8408, 5.55),
    (noisy, "live"): (23.36, 0.7064, 8.23),
    (moved, "live"): (25.53, 0.8113, 6.65),
    (lines, "live"): (37.16, 0.8906, 5.95),
    (video, "live"): (26.51, 0.9361, 7.32),
    (clean, "fast"): (31.93, 0.9588, 2.59),
    (noisy, "fast"): (24.65, 0.7595, 6.12),
    (moved, "fast"): (28.76, 0.9404, 3.56),
    (lines, "fast"): (44.61, 0.9763, 2.07),
    (video, "fast"): (31.20, 0.9934, 2.79),
    (clean, "default"): (32.99, 0.9684, 2.31),
    (noisy, "default"): (24.65, 0.7673, 6.15),
    (moved, "default"): (29.39, 0.9516, 3.29),
    (lines, "default"): (46.33, 0.9844, 1.63),
    (video, "default"): (30.68, 0.9945, 2.68),
    (clean, "best"): (33.39, 0.9704, 2.26),
    (clean, "untrained"): (32.29, 0.9621, 2.48),
    (clean, "gap-tv"): (19.54, 0.4861, 13.23),
    (noisy, "gap-tv"): (19.15, 0.4507, 15.02),
    (moved, "gap-tv"): (18.38, 0.4402, 14.82),
    (lines, "gap-tv"): (31.91, 0.7209, 9.94),
    (video, "gap-tv"): (21.09, 0.6870, 14.28),
    (clean, "admm-tv"): (16.77, 0.3951, 18.76),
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
