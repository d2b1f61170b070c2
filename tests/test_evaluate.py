"""`evaluate` puts both cubes on the same bands and units, or says what to pass."""

import numpy as np
import pytest
import xarray

import unprism
from unprism.cli import main
from unprism.data import Raster

WAVELENGTHS = np.linspace(450, 650, 5)
TRUTH = np.random.RandomState(0).rand(5, 24, 24).astype(np.float32)
TRUTH /= TRUTH.max()
# 0.01 off everywhere, towards the middle so that clipping changes nothing: 40 dB.
ESTIMATE = TRUTH + np.where(TRUTH < 0.5, 0.01, -0.01).astype(np.float32)


def cube(values, wavelengths=None):
    coords = {} if wavelengths is None else {"wavelength": ("band", wavelengths)}
    return xarray.DataArray(values, coords, ("band", "row", "col"))


def result(values, snapshot):
    """As `reconstruct` would return these values."""
    wavelengths = snapshot["wavelength"].values if "wavelength" in snapshot else None
    attrs = snapshot.attrs | {"unprism_kind": "cube"}
    return xarray.Dataset({"x": cube(values, wavelengths)}, attrs=attrs)


@pytest.mark.parametrize("unit", [1, 178, 4000])
def test_cubes_in_the_same_units_score_alike(unit):
    scores = unprism.evaluate(cube(ESTIMATE * unit), cube(TRUTH * unit))
    assert (scores["psnr"], scores["psnr_cube"]) == pytest.approx((40, 40), abs=0.01)


@pytest.mark.parametrize(
    ("top", "scale"), [(178, 255), (65535, 65535), (0.4, 0.4), (0.9, 0.9), (1, 1 / 255)]
)
def test_other_units_are_asked_for_and_never_guessed(top, scale):
    estimate, truth = cube(ESTIMATE * top / scale), cube(TRUTH * top)
    with pytest.raises(unprism.InputError, match=r"units seem to differ.*--scale"):
        unprism.evaluate(estimate, truth)
    scores = unprism.evaluate(estimate, truth, scale=scale, peak=top)
    assert scores["psnr"] == pytest.approx(40, abs=0.01)


@pytest.mark.parametrize(
    "estimate",
    [0 * TRUTH, 0 * TRUTH + 0.5, 0.95 * TRUTH, TRUTH + 0.3, 0.3 * TRUTH + 0.35, TRUTH[:, ::-1]],
)
def test_a_poor_estimate_is_not_taken_for_one_in_other_units(estimate):
    expected = -10 * np.log10(np.mean((estimate.clip(0, 1) - TRUTH) ** 2))
    assert unprism.evaluate(cube(estimate), cube(TRUTH))["psnr_cube"] == pytest.approx(expected)


@pytest.mark.parametrize("top", [0.4, 0.9, 4000])
def test_another_programs_cube_may_be_in_units_of_the_stated_peak(top):
    truth = Raster(TRUTH * top, "scene")
    for unit in (1, top):
        scores = unprism.evaluate(Raster(ESTIMATE * unit, "theirs"), truth, peak=top)
        assert scores["scale"] == pytest.approx(top / unit)
    with pytest.raises(unprism.InputError, match="units seem to differ"):
        unprism.evaluate(Raster(ESTIMATE * 255, "theirs"), truth, peak=top)


def test_a_record_gives_the_units_and_a_misfit_is_reported():
    truth = cube(TRUTH * 0.4)
    snapshot = unprism.simulate(truth)
    scores = unprism.evaluate(result(ESTIMATE, snapshot), truth)
    assert scores["psnr"] == pytest.approx(40, abs=0.01)
    with pytest.warns(UserWarning, match="multiplied by 0.8"):
        assert unprism.evaluate(result(TRUTH / 2, snapshot), truth)["psnr"] < 12


def test_a_scene_that_kept_its_units_needs_its_truth_in_them():
    estimate = result(ESTIMATE * 200, unprism.simulate(cube(TRUTH * 200), normalize="none"))
    assert unprism.evaluate(estimate, cube(TRUTH * 200))["psnr"] == pytest.approx(40, abs=0.01)
    with pytest.raises(unprism.InputError, match="--scale"):
        unprism.evaluate(estimate, cube(TRUTH))


@pytest.mark.parametrize("order", [[4, 3, 2, 1, 0], [1, 2, 0, 4, 3]])
def test_bands_are_matched_by_wavelength(order):
    shuffled = cube(TRUTH[order], WAVELENGTHS[order] + 0.4)
    assert unprism.evaluate(cube(ESTIMATE, WAVELENGTHS), shuffled)["psnr"] == pytest.approx(40)


def test_other_wavelengths_are_refused_until_relabelled_or_resampled():
    estimate, infrared = cube(ESTIMATE, WAVELENGTHS), cube(TRUTH, np.linspace(900, 1700, 5))
    with pytest.raises(unprism.InputError, match=r"450 to 650 nm.*900 to 1700 nm.*--resample"):
        unprism.evaluate(estimate, infrared)
    assert unprism.evaluate(estimate, infrared, wavelengths=WAVELENGTHS)["psnr"] > 39.9
    scores = unprism.evaluate(estimate[::2], cube(TRUTH, WAVELENGTHS), resample="450:650:100")
    assert scores["psnr"] == pytest.approx(40)


@pytest.mark.parametrize("labelled", [True, False])
def test_resampling_to_as_many_bands_is_applied_to_the_truth_once(labelled):
    wanted = np.array([475, 525, 575, 625, 650])
    resampled = np.concatenate([(TRUTH[:-1] + TRUTH[1:]) / 2, TRUTH[-1:]])
    scene = cube(TRUTH, WAVELENGTHS if labelled else None)
    snapshot = unprism.simulate(
        scene, resample=wanted, wavelengths=None if labelled else WAVELENGTHS
    )
    perfect = result(resampled / resampled.max(), snapshot)
    for truth in (scene, cube(resampled, wanted)):
        assert unprism.evaluate(perfect, truth)["psnr"] > 100
    if labelled:
        with pytest.raises(unprism.InputError, match="--wavelengths"):
            unprism.evaluate(perfect, cube(TRUTH))


def test_the_command_takes_the_scale_that_it_asks_for(capsys):
    counts = np.moveaxis(TRUTH * 178, 0, -1).astype(np.uint8)
    np.save("truth.npy", counts)
    np.save("x.npy", counts / 255)
    assert main(["evaluate", "x.npy", "truth.npy"]) == 1
    assert "multiplied by 255," in capsys.readouterr().err
    assert main(["evaluate", "x.npy", "truth.npy", "--scale", "255"]) == 0
    assert float(capsys.readouterr().out.split()[1]) > 100
