"""Error bars describe the true error, and go wherever their cube goes."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray
from helpers import BRIEF, plain, scene, shoot
from pretend_device import pretend_device
from studies import finished, planned, table

import unprism
from unprism.api import solve
from unprism.api.capture import measurements
from unprism.cli import main
from unprism.io.outputs import write_output
from unprism.metrics import score_bars
from unprism.optics import random_mask
from unprism.parameters import resolve
from unprism.solvers import Solver
from unprism.study.discovery import find
from unprism.uncertainty import error_bars

TRUTH = scene(64, 12, "leaves")
MASK = random_mask((64, 64)).numpy()
SMALL = plain(scene(24, 4))
QUICK = {"preset": "live", "parameters": BRIEF, "progress": False}
SEPARATE = [".npy", ".tif", ".hdr"]


def solved(y, mask=MASK, **options):
    options = {"preset": "live", "progress": False} | options
    return unprism.reconstruct(y, mask, uncertainty=True, **options)


def bars(cube, truth=TRUTH, part=np.s_[:]):
    return score_bars(cube["x"].values[part], cube["x_std"].values[part], np.asarray(truth)[part])


@pytest.fixture(scope="module")
def clean():
    return solved(shoot(TRUTH, MASK))


@pytest.fixture
def made_up():
    x = np.moveaxis(SMALL, -1, 0)
    arrays = {"x": x, "x_std": 0.01 + x[::-1] / 10}
    return xarray.Dataset(
        {name: (("band", "row", "col"), values) for name, values in arrays.items()},
        {"wavelength": ("band", [450.0, 500, 550, 600])},
        {"unprism_kind": "cube"},
    )


def test_intervals_cover_the_truth_and_are_widest_where_it_errs(clean):
    scores = bars(clean)
    assert 0.8 < scores.coverage < 0.97
    assert scores.error_in_widest > 0.16  # bars of one width would give 0.1


def test_bars_grow_with_noise_that_nobody_declared(clean):
    y = shoot(TRUTH, MASK)
    noisy = solved(y + 0.3 * y.mean() * np.random.default_rng(0).standard_normal(y.shape))
    assert noisy["x_std"].mean() > 1.15 * clean["x_std"].mean()
    assert 0.7 < bars(noisy).coverage < 0.97


@pytest.mark.parametrize("views", [{"shots": 2}, {"side": "rgb"}], ids=str)
def test_bars_shrink_with_more_views(clean, views):
    cube = solved(unprism.simulate(plain(TRUTH), MASK, normalize="none", **views), None)
    assert cube["x_std"].mean() < 0.85 * clean["x_std"].mean()
    assert 0.75 < bars(cube).coverage < 0.99


def test_a_regions_mean_is_covered_by_a_bar_narrower_than_its_pixels(clean):
    corners = [(row, col) for row in range(0, 64, 8) for col in range(0, 64, 8)]
    regions = [np.s_[row : row + 8, col : col + 8] for row, col in corners]
    spectra = unprism.spectrum(clean, regions)
    true_means = np.stack([TRUTH.numpy()[:, *region].mean((1, 2)) for region in regions])
    assert 0.78 < (abs(spectra["mean"] - true_means) <= 1.645 * spectra["std"]).mean() < 0.99
    assert spectra["std"].mean() < 0.7 * clean["x_std"].mean()
    pixel = unprism.spectrum(clean, "5:6,7:8")["std"].values[0]
    np.testing.assert_allclose(pixel, clean["x_std"].values[:, 5, 7], rtol=1e-6)


def test_what_no_pixel_saw_gets_wide_bars(clean):
    y = shoot(TRUTH, MASK)
    y[20:44] = np.nan
    cube, hidden = solved(y), np.s_[:, 24:40]
    assert bars(cube, part=hidden).coverage > 0.85
    assert cube["x_std"].values[:, :12].mean() < 3 * clean["x_std"].values[:, :12].mean()


def test_bars_are_in_the_cubes_units_and_leave_the_cube_as_it_was():
    y, mask = shoot(scene(24, 4), MASK[:24, :24]), MASK[:24, :24]
    cube, counts = solved(y, mask, **QUICK), solved(1024 * y, mask / 4, **QUICK)
    np.testing.assert_allclose(counts["x_std"], 4096 * cube["x_std"], rtol=0.02)
    np.testing.assert_array_equal(cube["x"], unprism.reconstruct(y, mask, **QUICK)["x"])


def test_each_frame_of_a_video_has_bars():
    frames = np.concatenate([np.roll(SMALL[..., :1], shift, 1) for shift in range(8)], 2)
    snapshot = unprism.simulate(frames, optics="video", bands=4)
    cube = solved(snapshot, None, **QUICK | {"preset": "fast"})
    assert cube["x_std"].shape == (8, 24, 24)
    assert (cube["x_std"] > 0).all()


def test_bars_are_the_same_on_another_device():
    snapshot = unprism.simulate(plain(scene(40, 4)), shots=2, side="rgb", snr=35)
    (measurement,), settings = measurements(snapshot), resolve("live", BRIEF)
    here = Solver(measurement, settings)
    state = here.start()
    while state.round < settings.rounds:
        state = here.step(state)
    with pretend_device() as device:
        there = error_bars(Solver(measurement, settings, device), state)
        assert there.device == device
        there = there.cpu()
    torch.testing.assert_close(there, error_bars(here, state), rtol=0.05, atol=1e-4)


@pytest.mark.parametrize(
    ("optics", "preset", "reason"),
    [
        ("cassi", "gap-tv", "calibrated only for"),
        ("cassi", "admm-tv", "calibrated only for"),
        ("cassi", "paper", "calibrated only for"),
        ("dual", "fast", "two dispersers"),
    ],
)
def test_bars_that_would_mislead_are_refused_before_the_solve(optics, preset, reason, monkeypatch):
    monkeypatch.delattr(solve, "run")
    with pytest.raises(unprism.InputError, match=reason):
        solved(unprism.simulate(SMALL, optics=optics), None, preset=preset)


def test_an_interrupt_during_the_bars_keeps_the_solve(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    snapshot = unprism.simulate(SMALL)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(solve, "error_bars", interrupt)
        solved(snapshot, None, output="x.zarr", **QUICK)
    expected = solved(snapshot, None, **QUICK)
    monkeypatch.delattr(Solver, "start")
    resumed = solved(snapshot, None, output="x.zarr", **QUICK)
    np.testing.assert_array_equal(resumed["x_std"], expected["x_std"])


def test_scores_of_bars_by_hand():
    truth, error, std = np.zeros((2, 3, 7)), np.full((2, 3, 7), 1.0), np.full((2, 3, 7), 0.61)
    truth[0, 2, 6] = np.nan  # leaves 20 pixels
    error[:, 0, :3], std[:, 0, 2:4] = [5, 4, 3], 2
    scores = score_bars(error, std, truth)
    assert scores.coverage == 18 / 20
    assert scores.error_in_widest == pytest.approx((9 + 1) / 67)
    assert scores.error_in_worst == pytest.approx((25 + 16) / 67)


def test_evaluate_scores_bars_in_the_truths_units_and_band_order(made_up):
    std = made_up["x_std"]
    truth = 200 * (made_up["x"] + std * np.where(np.arange(24) < 6, 1.7, 1.6))
    scores = unprism.evaluate(made_up, truth.isel(band=[2, 0, 3, 1]), scale=200)
    assert scores["coverage"] == 0.75
    assert "coverage" not in unprism.evaluate(made_up.drop_vars("x_std"), truth, scale=200)


@pytest.mark.parametrize("suffix", [".zarr", ".mat", *SEPARATE])
def test_every_format_keeps_the_bars_and_drops_them_with_their_cube(made_up, suffix):
    path = Path("out", "x" + suffix)
    write_output(path, made_up)
    np.testing.assert_array_equal(unprism.load(path), made_up["x"])
    xarray.testing.assert_equal(unprism.load(path, variable="x_std"), made_up["x_std"])
    assert unprism.spectrum(path)["std"].equals(unprism.spectrum(made_up)["std"])
    assert find(["out/*"], 24) == [path.as_posix()]

    write_output(path, made_up.drop_vars("x_std"))
    assert "std" not in unprism.spectrum(path)
    assert not list(Path("out").glob("*std*"))


def test_show_draws_the_band_from_a_file_beside_the_cube(made_up):
    write_output(Path("x.npy"), made_up)
    drawn = unprism.show("x.npy")
    Path("x.std.npy").unlink()
    assert unprism.show("x.npy") != drawn


def test_changed_bars_are_refused_and_never_removed(made_up):
    write_output(Path("x.npy"), made_up)
    np.save("x.std.npy", 2 * SMALL)
    with pytest.raises(
        unprism.InputError, match=r"x\.npy: its error bars x\.std\.npy have changed"
    ):
        unprism.spectrum("x.npy")
    write_output(Path("x.npy"), made_up.drop_vars("x_std"))
    np.testing.assert_array_equal(np.load("x.std.npy"), 2 * SMALL)


def test_the_command_writes_bars_but_over_no_foreign_file(capsys):
    np.save("scene.npy", SMALL)
    unprism.simulate("scene.npy", output="y.zarr")
    Path("x.std.tif").write_text("mine")
    command = ["reconstruct", "y.zarr", "--preset", "live", "--set", "steps=3", "-o", "x.tif"]
    assert main([*command, "--uncertainty"]) == 1
    assert "x.std.tif exists" in capsys.readouterr().err
    assert main(command) == 0
    assert Path("x.std.tif").read_text() == "mine"
    assert main([*command, "--uncertainty", "--overwrite"]) == 0
    assert "x_std in x.std.tif" in capsys.readouterr().out
    assert main(["evaluate", "x.tif", "scene.npy", "--json"]) == 0
    assert 0.5 < json.loads(capsys.readouterr().out)["coverage"] <= 1


STUDY = """
datasets: {d: {scenes: scene.npy}}
methods: {m: {preset: live, steps: 3, sweep: {uncertainty: [false, true]}}}
"""


def test_a_study_reports_coverage_and_exports_the_bars():
    np.save("scene.npy", 7 * SMALL)
    runs = finished(STUDY)
    without, with_bars = table(".")
    assert without["coverage"] is None
    assert with_bars["coverage"] == unprism.evaluate(runs[1].cube, "scene.npy")["coverage"]
    assert "error_in_widest" in Path("results/metrics.json").read_text()
    assert "Covered by 90% intervals" in Path("results/report.html").read_text(encoding="utf-8")

    export = ["export", "--method", with_bars["method"], "-o", "x.npy"]
    Path("x.std.npy").write_text("mine")
    assert main(export) == 1
    assert main([*export, "--overwrite"]) == 0
    assert np.load("x.std.npy").shape == SMALL.shape


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [("live", "gap-tv", "calibrated only for"), ("true", "90", "true or false")],
)
def test_a_study_refuses_bars_before_any_job(old, new, reason):
    np.save("scene.npy", SMALL)
    with pytest.raises(unprism.InputError, match=reason):
        planned(STUDY.replace(old, new))
