"""Every output format keeps what a store keeps, and replaces only what it may."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from helpers import plain, save_capture, scene

import unprism
from unprism.cli import main
from unprism.io.read import read
from unprism.study.discovery import find

QUICK = {"preset": "gap-tv", "parameters": {"rounds": 1}, "progress": False}
WAVELENGTHS = [450, 500, 550, 600]


@pytest.mark.parametrize("suffix", [".zarr", ".mat", ".npy", ".tif", ".hdr"])
def test_a_round_trip_keeps_units_geometry_mask_and_wavelengths(suffix):
    truth = 0.4 * plain(scene(24, 4))
    snapshot = unprism.simulate(
        truth, output="y" + suffix, direction="left", wavelengths=WAVELENGTHS
    )
    expected = unprism.reconstruct(snapshot, **QUICK)
    unprism.reconstruct("y" + suffix, output="x" + suffix, **QUICK)
    cube = unprism.load("x" + suffix)
    np.testing.assert_array_equal(cube, expected["x"])
    assert cube["wavelength"].values.tolist() == WAVELENGTHS
    assert unprism.evaluate("x" + suffix, truth) == unprism.evaluate(expected, truth)
    np.testing.assert_array_equal(read("y" + suffix, "mask").values[0], snapshot["mask"])


def test_a_record_counts_only_for_the_bytes_it_was_written_with():
    unprism.simulate(plain(scene(24, 4)), output="y.npy")
    earlier = Path("y.npy").read_bytes()
    unprism.simulate(plain(scene(24, 4)), output="y.npy", direction="left")
    assert read("y.npy", "snapshot").attrs["geometry"]["direction"] == "left"
    Path("y.npy").write_bytes(earlier)
    stale = read("y.npy", "snapshot")
    assert not stale.attrs
    assert stale.mask is None


def test_a_study_does_not_take_a_snapshots_companions_for_snapshots():
    unprism.simulate(plain(scene(24, 4)), output="shots/y.npy")
    assert find(["shots/*"], 24, single_pictures=True) == ["shots/y.npy"]


def test_overwrite_replaces_a_foreign_file_but_never_an_input():
    np.save("scene.npy", plain(scene(24, 4)))
    Path("y.npy").write_text("mine")
    assert main(["simulate", "scene.npy", "-o", "y.npy"]) == 1
    assert Path("y.npy").read_text() == "mine"
    assert main(["simulate", "scene.npy", "-o", "y.npy", "--overwrite"]) == 0
    assert np.load("y.npy").shape == (24, 30)
    assert main(["simulate", "scene.npy", "-o", "scene.npy", "--overwrite"]) == 1
    assert np.load("scene.npy").shape == (24, 24, 4)


def test_pixels_at_the_saturation_level_do_not_reach_the_cube():
    save_capture(24, 4)
    y = np.load("y.npy")
    level, bright = float(y.max()) + 1, ([5, 9, 14], [8, 20, 11])
    command = "reconstruct y.npy --mask mask.npy --preset gap-tv --set rounds=1 -o x.npy"
    cubes = []
    for excess in ([0, 0.1, 0.2], [0.3, 5, 9]):
        y[bright] = level + 1e-3 + np.array(excess)
        np.save("y.npy", y)
        assert main([*command.split(), "--saturation", str(level)]) == 0
        assert json.loads(Path("x.npy.json").read_text())["left_out"]["saturated"] == 3
        cubes.append(np.load("x.npy"))
    np.testing.assert_array_equal(*cubes)


def test_an_output_is_written_where_an_open_lock_cannot_be_removed(monkeypatch):
    def unlink_as_on_windows(path, missing_ok=False):
        if path.suffix == ".lock":
            raise PermissionError("the file is in use")
        os.unlink(path)

    monkeypatch.setattr(Path, "unlink", unlink_as_on_windows)
    for seed in (1, 2):
        snapshot = unprism.simulate(plain(scene(24, 4)), output="y.npy", mask_seed=seed)
        np.testing.assert_array_equal(np.load("y.npy"), snapshot["y"])
