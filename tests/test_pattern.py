"""What a snapshot alone says of its mask's pose, for scenes and masks that invite mistakes."""

import numpy as np
import pytest
import torch
from helpers import scene, shoot
from scipy import ndimage

from unprism.errors import MismatchError
from unprism.optics import Measurement, Operator, View
from unprism.parameters import resolve
from unprism.solvers import Solver

SIZE, BANDS = 64, 28
ROW, COL = np.mgrid[:SIZE, :SIZE]
BINARY = (np.random.RandomState(0).rand(SIZE, SIZE) < 0.5).astype(np.float32)
GREY = ndimage.gaussian_filter(BINARY, 0.7)
BROAD = scene(SIZE, BANDS, "leaves").numpy()


def line(centre, width):
    return np.exp(-0.5 * ((np.arange(BANDS) - centre) / width) ** 2)[:, None, None]


def spots(count, radius, width, seed=0):
    random, x = np.random.RandomState(seed), np.zeros((BANDS, SIZE, SIZE))
    for row, col in random.randint(4, SIZE - 4, (count, 2)):
        shape = np.exp(-((ROW - row) ** 2 + (COL - col) ** 2) / (2 * radius**2))
        x += random.uniform(0.3, 1) * line(random.uniform(0, BANDS), width) * shape
    return x


SCENES = {
    "broad": BROAD,
    "led": line(9, 1.2) * BROAD[9],
    "lasers": sum(line(band, 0.1) * BROAD[band] for band in (3, 14, 24)),
    "dark ends": line(14, 4) * BROAD,
    "five spots": spots(5, 2, 8),
    "five lamps": spots(5, 4, 1),
    "stars": spots(30, 0.3, 8),
}
PERIODIC = {
    "checkerboard": (ROW + COL) % 2,
    "coarse checkerboard": (ROW // 4 + COL // 4) % 2,
    "stripes of 8": COL // 4 % 2,
    "stripes of 6": COL // 3 % 2,
    "diagonals": (ROW + COL) // 3 % 2,
    "tiles": BINARY[ROW % 8, COL % 8],
}


def pose(x, mask, photograph=None, snr=None, down=False, rounds=2):
    """After the rounds in which the solver decides whether the mask has moved."""
    y, photograph = shoot(x, mask), mask if photograph is None else photograph
    if snr:
        y = y + np.random.RandomState(1).normal(0, y.std() * 10 ** (-snr / 20), y.shape)
    if down:
        y, photograph = y.T, photograph.T
    y, photograph = (
        torch.tensor(picture.astype(np.float32, order="C")) for picture in (y, photograph)
    )
    operator = Operator(photograph[None], tuple(2.0 * np.arange(BANDS)), -2 if down else -1)
    solver = Solver(Measurement((View(y, operator, None),)), resolve("fast"))
    state = solver.start()
    for _ in range(rounds):
        state = solver.step(state)
    return state.calibrations[0].pose.tolist()


@pytest.mark.parametrize("name", list(SCENES)[1:])
@pytest.mark.parametrize(("mask", "snr", "down"), [(GREY, None, False), (BINARY, 30, True)])
def test_no_scene_moves_or_refuses_an_aligned_mask(name, mask, snr, down):
    assert not any(pose(SCENES[name], mask, snr=snr, down=down))


@pytest.mark.parametrize("name", PERIODIC)
def test_an_aligned_periodic_mask_is_left_alone(name):
    assert not any(pose(BROAD, PERIODIC[name]))
    assert not any(pose(SCENES["led"], PERIODIC[name], snr=30, down=True, rounds=0))


@pytest.mark.parametrize(
    ("name", "mask", "shift"),
    [
        ("led", GREY, (0.4, -0.7)),
        ("lasers", BINARY, (-2, 0.5)),
        ("dark ends", GREY, (1, 0.6)),
        ("led", PERIODIC["coarse checkerboard"], (1, 0)),
        ("broad", PERIODIC["tiles"], (0, 1)),
    ],
)
def test_a_real_move_is_found_in_such_cases_too(name, mask, shift):
    moved = ndimage.shift(mask.astype(float), shift, order=1, mode="grid-wrap")
    found = pose(SCENES[name], moved, mask, snr=40, rounds=0)
    assert found[:2] == pytest.approx(shift, abs=0.12)


LARGE = (np.random.RandomState(2).rand(2 * SIZE, 2 * SIZE) < 0.5).astype(np.float32)


@pytest.mark.parametrize("name", ["broad", "led", "lasers"])
@pytest.mark.parametrize(
    ("photograph", "cause"),
    [
        (1 - LARGE, "does fit when inverted"),
        (LARGE[:, ::-1], "does fit when flipped left to right"),
        (np.roll(LARGE, 9, 0), "pattern is not in the snapshot"),
    ],
)
def test_a_wrong_mask_is_named_under_any_light(name, photograph, cause):
    with pytest.raises(MismatchError, match=cause):
        pose(np.tile(SCENES[name], (1, 2, 2)), LARGE, photograph, rounds=0)
