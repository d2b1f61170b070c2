"""Many captures in one call."""

import warnings
from pathlib import Path
from shlex import split

import numpy as np
import pytest
from helpers import contents, plain, psnr, scene, shoot
from scipy import ndimage
from scipy.io import loadmat

import unprism
from unprism.api import progress
from unprism.api.batch import shared_camera
from unprism.cli import main
from unprism.optics import random_mask

MASK = random_mask((32, 32)).numpy()
SCENES = {"a": scene(32, 4, "spheres"), "b": scene(32, 4, "leaves"), "c": scene(32, 4, "chart")}
BRIEF = {"rounds": 2, "steps": 2}
OPTIONS = {"output": "out/{name}.mat", "preset": "gap-tv", "parameters": BRIEF, "progress": False}


@pytest.fixture(autouse=True)
def calibrations(monkeypatch):
    """The names of the snapshots of each calibration, which is cut short."""
    np.save("mask.npy", MASK)
    for name, x in SCENES.items():
        np.save(f"{name}.npy", shoot(x, MASK))
    calls, calibrate = [], shared_camera.camera_from_snapshots

    def counted(snapshots, *arguments):
        calls.append([snapshot.name for snapshot in snapshots])
        return calibrate(snapshots, *arguments)

    monkeypatch.setattr(shared_camera, "camera_from_snapshots", counted)
    monkeypatch.setattr(shared_camera, "PRESET", "live")
    return calls


def batch(names="ab", **options):
    options = {"mask": "mask.npy"} | OPTIONS | options
    return unprism.reconstruct_batch([f"{name}.npy" for name in names], **options)


def solved(names="ab", **options):
    outcomes = batch(names, calibrate_each=True, **options)
    return "".join(each.snapshot.stem for each in outcomes if each.status == "solved")


def test_the_command_calibrates_once_and_goes_on_past_bad_files(calibrations, capsys):
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:200])
    line = "reconstruct a.npy cut.npy b.npy gone.npy --mask mask.npy --preset live -o o/{name}.mat"
    assert main(split(line)) == 1
    printed = capsys.readouterr()
    assert "2 solved, 0 already done" in printed.out
    assert "2 of 4 captures failed:\n  cut.npy: cannot read it" in printed.err
    assert "\n  gone.npy: no such file" in printed.err
    assert calibrations == [["a.npy", "b.npy"]]
    for name in "ab":
        assert psnr(np.moveaxis(loadmat(f"o/{name}.mat")["x"], -1, 0), SCENES[name]) > 22

    before = contents("o")
    assert main(split("reconstruct b.npy --mask mask.npy --preset live -o o/{name}.mat")) == 0
    assert "0 solved, 1 already done" in capsys.readouterr().out
    assert (contents("o"), len(calibrations)) == (before, 1)


def test_done_follows_every_input_and_option():
    assert [solved(), solved("abc"), solved(device="cpu", overwrite=True)] == ["ab", "c", ""]
    np.save("b.npy", 2 * np.load("b.npy"))
    assert solved() == "b"
    Path("out/a.mat").unlink()
    unprism.reconstruct("c.npy", "mask.npy", **OPTIONS | {"output": "out/b.mat"})
    assert solved() == "ab"

    np.savetxt("bands.csv", [450, 500, 550, 600])
    options = {}
    for change in (
        {"seed": 1},
        {"parameters": BRIEF | {"steps": 3}},
        {"saturation": 1e6},
        {"direction": "left"},
        {"dark": np.full((32, 38), 0.01)},
        {"wavelengths": "bands.csv"},
    ):
        options |= change
        assert [solved("a", **options), solved("a", **options)] == ["a", ""], change
    np.savetxt("bands.csv", [450, 500, 550, 650])
    assert solved("a", **options) == "a"
    np.save("mask.npy", MASK / 2)
    assert solved("a", **options) == "a"
    unnamed = {"preset": "admm-tv", "parameters": BRIEF | {"prior": lambda cube, sigma: cube}}
    assert [solved("a", **unnamed), solved("a", **unnamed)] == ["a", "a"]


def test_done_follows_a_camera_file():
    camera = unprism.calibrate("a.npy", mask=MASK, preset="live")
    options = {"mask": None, "camera": camera, "output": "out/{name}.zarr"}
    assert [solved(**options), solved(**options)] == ["ab", ""]
    camera.attrs["camera"]["offsets"] = [0, 2, 4, 5.9]
    assert solved(**options) == "ab"


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        (["a", "day2/A"], {}, r"a\.npy and day2/A\.npy would both be .*; put \{folder\}"),
        ("ab", {"output": "out.mat"}, r"holds \{name\}"),
        ("ab", {"output": "{name}_{seed}.mat"}, r"holds \{name\}"),
        ("ab", {"output": "{name}.png"}, "must end in"),
        (["a", "a2"], {"output": "{name}2.npy", "overwrite": True}, r"change the input a2\.npy"),
        (["a", "day2/mask"], {"output": "{name}.npy"}, "would replace"),
        ("ab", {"preset": "quick"}, "no preset"),
        ("ab", {"mask": "absent.npy"}, r"^absent\.npy: no such file"),
    ],
)
def test_a_wrong_batch_is_refused_before_any_work(names, options, cause):
    before = contents(".")
    with pytest.raises(unprism.InputError, match=cause):
        batch(names, **options)
    assert contents(".") == before


def test_a_file_of_the_users_fails_only_its_capture():
    Path("out").mkdir()
    Path("out/a.mat").write_text("mine")
    with pytest.raises(unprism.BatchError, match=r"a\.npy: out/a\.mat: .*did not write") as raised:
        solved()
    assert [each.status for each in raised.value.outcomes] == ["failed", "solved"]
    assert Path("out/a.mat").read_text() == "mine"


def test_a_capture_that_the_camera_does_not_fit_is_solved_alone(calibrations):
    np.save("moved.npy", shoot(SCENES["a"], ndimage.shift(MASK, (1, 0), mode="wrap")))
    np.save("longer.npy", shoot(scene(32, 5), MASK))
    outcomes = batch(["a", "moved", "b", "longer", "c"])
    assert calibrations == [["a.npy", "b.npy", "c.npy"]]
    assert ["camera" in each.attrs for each in outcomes] == [True, False, True, False, True]
    assert outcomes[1].attrs["alignment"]["shift_down_px"] == pytest.approx(1, abs=0.2)
    assert loadmat("out/longer.mat")["x"].shape == (32, 32, 5)

    shared = ["camera" in each.attrs for each in batch(["a", "longer", "b"], output="{name}.mat")]
    assert shared == [True, False, True]
    with pytest.warns(UserWarning, match=r"moved\.npy puts a band .* calibrates itself"):
        outcomes = batch(["a", "moved", "b"], output="{name}.zarr")
    assert not any("camera" in each.attrs for each in outcomes)


def test_one_bar_runs_through_all_captures(monkeypatch):
    seen, advance = [], progress.Bar.advance

    def watched(bar, steps=1):
        advance(bar, steps)
        seen.append((id(bar.progress), bar.progress.tasks[0].percentage))

    monkeypatch.setattr(progress.Bar, "advance", watched)
    solved()
    bars, percentages = zip(*seen, strict=True)
    assert len(set(bars)) == 1
    assert sorted(percentages) == list(percentages)
    assert (percentages[0], percentages[-1]) == (12.5, 100)


def test_each_warning_names_its_capture():
    def denoiser(cube, sigma):
        warnings.warn("careful", stacklevel=1)
        return cube

    with pytest.warns(UserWarning) as caught:
        solved(preset="admm-tv", parameters=BRIEF | {"prior": denoiser})
    named = [str(each.message) for each in caught if "careful" in str(each.message)]
    assert named == ["a.npy: careful", "b.npy: careful"]


def test_stored_snapshots_bring_their_own_masks(calibrations):
    for name, step in ("one", 1), ("two", 2):
        unprism.simulate(plain(SCENES["a"]), output=f"{name}.zarr", step=step)
    outcomes = unprism.reconstruct_batch(["one.zarr", "two.zarr"], **OPTIONS)
    assert [each.attrs["geometry"]["step"] for each in outcomes] == [1, 2]
    assert not calibrations
