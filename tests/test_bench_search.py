"""The solver finds a bench's errors in snapshots that other code made, and invents none."""

import numpy as np
import pytest
import torch
from flawed import BANDS, MASKS, Flaws, shot, strip
from scipy import ndimage

import unprism
from unprism.calibration import SelfCalibration
from unprism.calibration.band_range import lit_ends
from unprism.calibration.first_look import first_look
from unprism.calibration.light_profile import SIDE, LightProfile
from unprism.optics import Measurement, Operator, View
from unprism.optics.warp import DOWN, RIGHT

SPAN = 2 * (BANDS - 1)


def look_at(y, mask, direction="right"):
    offsets = tuple(np.arange(0.0, y.shape[1] - mask.shape[1] + 1, 2))
    if direction == "up":
        y, mask, offsets = y[::-1, ::-1].T, mask[::-1, ::-1].T, offsets[::-1]
    y, mask = (torch.tensor(picture.copy()) for picture in (y, mask))
    operator = Operator(mask[None], offsets, -2 if direction == "up" else -1)
    return first_look(Measurement((View(y, operator),)), SelfCalibration(), y.device, None)


def survey(y, mask, direction="right"):
    """What is found before any cube is known: the errors, and the mask's move down and right."""
    look = look_at(y, mask, direction)
    (found,) = look.calibrations
    errors = found.bench.describe(look.views[0].operator, 1.0) | look.band_changes()
    return errors, found.pose[[DOWN, RIGHT]].tolist()


@pytest.mark.parametrize(("mask", "name"), [("binary", "chart"), ("grey", "leaves")])
def test_an_ideal_bench_is_left_alone(mask, name):
    assert survey(*shot(mask, name)) == ({}, [0, 0])


@pytest.mark.parametrize(
    ("flaws", "expected"),
    [
        ({"step": 1.94}, {"step_px": 1.94}),
        ({"step": 2.11, "mask": "grey"}, {"step_px": 2.11}),
        ({"bow": -1.2}, {"bow_px": -1.2}),
        ({"tilt": 2, "mask": "grey"}, {"tilt_deg": 2}),
        ({"spare": (0, -2)}, {"cut_bands_last": 1}),
        ({"spare": (6, 4), "mask": "grey"}, {"spare_bands_first": 3, "spare_bands_last": 2}),
    ],
    ids=str,
)
def test_each_error_is_found_alone(flaws, expected):
    errors, move = survey(*shot(**flaws))
    assert errors == pytest.approx(expected, rel=0.003 if "step" in flaws else 0.1)
    assert move == [0, 0]


def test_a_crop_is_found_at_a_faint_end_of_the_spectrum():
    light = np.interp(np.arange(BANDS), [2, 6], [0.2, 1])[:, None, None]
    errors, _ = survey(*Flaws(spare=(-4, 0)).shoot(strip().mean(0) * light, MASKS["binary"]))
    assert errors == {"cut_bands_first": 2}


def test_errors_keep_their_meaning_when_the_prism_disperses_up():
    errors, _ = survey(*shot(step=1.95, bow=0.6, tilt=1.5), direction="up")
    assert errors.pop("step_px") == pytest.approx(1.95, abs=0.005)
    # The turn takes what drifted down to the left.
    assert errors == pytest.approx({"bow_px": 0.6, "tilt_deg": -1.5}, rel=0.1)


def test_a_moved_mask_is_not_taken_for_a_tilt():
    errors, move = survey(*shot(moved=(-0.8, 0.3)))
    assert errors == {}
    assert move == pytest.approx([-0.8, 0.3], abs=0.1)


def comb_beside(streak, lines):
    """The profile of an even spectrum, with `streak(places)` in lines that get no light."""
    places = torch.arange(-10.0, 41).double()
    light = torch.zeros(2 * SIDE + 1, len(places)).double()
    light[SIDE, (places >= 0) & (places <= SPAN) & (places % 2 == 0)] = 1
    light[[SIDE + line for line in lines]] = streak(places)
    autocorrelation = torch.zeros(4 * SIDE + 1, 2 * len(places) - 1).double()
    autocorrelation[2 * SIDE, len(places) - 1] = 1
    lines = torch.arange(-SIDE, SIDE + 1)
    return LightProfile(places, lines, light, autocorrelation, torch.zeros(0), chance=1.0)


def test_streaks_beside_the_light_do_not_bend_its_path():
    profile = comb_beside(lambda places: 0.01 * (places - SPAN / 2), lines=[2])
    assert profile.lateral_ends(0, SPAN) == (0, 0)


def test_nor_do_they_move_its_ends():
    profile = comb_beside(lambda places: 0.1 * (places > -5).double(), lines=[-1, 1])
    assert lit_ends(profile, SPAN, 2) == pytest.approx((0, SPAN), abs=0.2)


@pytest.mark.parametrize(("faint_start", "moved"), [(True, 0), (False, 0.7)])
def test_continuous_light_moves_the_mask_only_if_its_first_end_shows_that(faint_start, moved):
    light = np.linspace(0.1, 1, BANDS)[:, None, None] if faint_start else 1
    flaws = Flaws(continuous=True, moved=(0.3, moved))
    errors, move = survey(*flaws.shoot(strip() * light, MASKS["binary"]))
    assert errors["continuous"] == 1
    assert move[1] == pytest.approx(moved, abs=0.15 if moved else 0)


def test_a_solve_wins_back_what_the_errors_cost():
    def solved(search, **flaws):
        parameters = {"rounds": 5, "steps": 8, "calibration.bench": search}
        cube = unprism.reconstruct(
            *shot(**flaws), preset="fast", parameters=parameters, progress=False
        )
        return cube.attrs, -10 * np.log10(np.mean((cube["x"].values - strip()) ** 2))

    flaws = {"step": 1.96, "level": 0.1}
    (_, ideal), (before, ruined), (after, mended) = (
        solved(False),
        solved(False, **flaws),
        solved(True, **flaws),
    )
    assert ruined < ideal - 5
    assert mended > ideal - 1.5
    assert after["bench"]["mask_level"] == pytest.approx(0.1, abs=0.015)
    assert (before["verdict"]["doubtful"], after["verdict"]["doubtful"]) == (True, False)


def test_light_through_a_moved_mask_is_not_taken_for_a_dark_level():
    (view,) = look_at(*shot(moved=(2, 0))).views
    assert abs(view.first_dark) < 0.05 * view.y.mean()


def test_texture_does_not_blur_a_moved_mask():
    y, mask = shot(name="leaves", moved=(0.4, -0.7))
    found = unprism.reconstruct(y, mask, preset="fast", progress=False).attrs["alignment"]
    assert (found["shift_down_px"], found["shift_right_px"]) == pytest.approx((0.4, -0.7), abs=0.05)
    assert found["blur_down_px2"] == found["blur_across_px2"] == 0


def test_a_real_prisms_slight_tilt_is_not_taken_for_a_moved_mask():
    y, mask = shot(continuous=True, blur=0.6, tilt=0.3, moved=(-0.4, 0))
    found = unprism.reconstruct(y, mask, preset="fast", progress=False).attrs
    assert found["bench"]["tilt_deg"] == pytest.approx(0.3, abs=0.12)
    assert found["alignment"]["shift_down_px"] == pytest.approx(-0.4, abs=0.06)


def test_a_speckled_photograph_leaves_no_streaks():
    smooth = ndimage.gaussian_filter(strip(), (0, 2, 2))
    y, mask = Flaws(continuous=True, blur=0.6, snr=34).shoot(smooth, MASKS["binary"])
    mask = mask * np.random.RandomState(0).normal(1, 0.08, mask.shape)
    x = unprism.reconstruct(y, mask, preset="fast", progress=False)["x"].values
    streaks = np.diff((x - smooth).mean(0), 2, axis=0).std()
    assert streaks < 0.025 * smooth.mean()


@pytest.mark.parametrize("name", ["spheres", "leaves", "chart"])
def test_a_blurred_photographs_floor_is_not_taken_for_a_level(name):
    found = unprism.reconstruct(*shot(name=name, blur=0.9), preset="fast", progress=False)
    assert "mask_level" not in found.attrs["bench"]


def test_a_mask_that_truly_leaks_keeps_its_floor():
    y, mask = Flaws().shoot(strip(), 0.1 + 0.9 * MASKS["binary"])
    parameters = {"rounds": 5, "steps": 6}
    cube = unprism.reconstruct(y, mask, preset="fast", parameters=parameters, progress=False)
    assert cube.attrs["bench"] == {}
