"""Cubes from cameras that the solver got wrong are flagged, with the cause; good ones are not."""

import numpy as np
import pytest
import xarray
from flawed import BANDS, MASKS, shot, strip
from helpers import shoot

import unprism
from unprism.calibration.verdict import CAUSES, NOT_SOUGHT, SLIGHT, Verdict, worst
from unprism.cli import main

# It corrects nothing, and refuses nothing.
BLIND = {f"calibration.{switch}": False for switch in ("check", "align", "bench")}


def verdict(snapshot, mask=None, preset="live", **options):
    options = {"parameters": BLIND, "progress": False} | options
    return unprism.reconstruct(snapshot, mask, preset=preset, **options).attrs["verdict"]


@pytest.mark.parametrize(
    ("mask", "flaws", "cause"),
    [
        ("binary", {"step": 2.1}, "bands"),
        ("grey", {"tilt": 2}, "lines"),
        ("binary", {"level": 0.2}, "strong"),
        ("binary", {"glare": 0.2}, "faint"),
        ("grey", {"stuck": 0.15}, "faint"),
        ("grey", {"ripple": 0.7}, "imprint"),
        ("binary", {"moved": (7, 0)}, "missing"),
    ],
)
def test_a_wrong_camera_is_flagged_with_its_cause(mask, flaws, cause):
    found = verdict(*shot(mask, **flaws), step=2)
    assert found["doubtful"]
    *named, advice = found["causes"]
    assert advice == NOT_SOUGHT
    assert named[-1 if cause == "imprint" else 0] == CAUSES[cause]


def test_a_long_snapshot_that_disperses_down_is_judged_alike():
    x, mask = np.tile(strip()[..., :64], (1, 2, 1)), np.vstack(np.hsplit(MASKS["binary"], 2))
    y = shoot(x, mask)
    assert not verdict(y.T, mask.T, direction="down")["doubtful"]
    assert CAUSES["lines"] in verdict(np.roll(y, 1, 0).T, mask.T, direction="down")["causes"]


@pytest.mark.parametrize(
    "flaws", [{"snr": 200}, {"snr": 15}, {"photons": 100}, {"hot": 1e-3}, {"mask": "grey"}], ids=str
)
def test_noise_is_no_cause_for_doubt(flaws):
    assert not verdict(*shot(**flaws))["doubtful"]


@pytest.mark.parametrize(
    "x",
    [
        np.ones_like(strip()),
        strip() * (np.arange(BANDS) % 6 == 2)[:, None, None],
        strip()[:, :5, :9],
    ],
    ids=["flat", "lasers", "tiny"],
)
def test_nor_is_an_unusual_scene(x):
    mask = MASKS["binary"][: x.shape[1], : x.shape[2]]
    assert not verdict(shoot(x, mask), mask, step=2)["doubtful"]


def test_a_mask_for_each_frame_is_judged_too():
    frames = np.moveaxis(strip()[:8], 0, -1)
    masks = (np.random.RandomState(1).rand(*frames.shape) < 0.5).astype(np.float32)
    y = (frames * masks).sum(-1)
    assert not verdict(y, masks, optics="video")["doubtful"]
    assert verdict(y, np.roll(masks, 1, 0), optics="video")["doubtful"]


def test_the_worst_shot_decides():
    slight, bad = Verdict(False, (SLIGHT,)), Verdict(True, ("a", "b"))
    assert worst([Verdict(), slight]) == slight
    assert worst([slight, bad, Verdict(True, ("b", "c"))]) == Verdict(True, ("a", "b", "c"))


def test_the_command_prints_the_verdict_and_the_store_keeps_it(capsys):
    for name, flaws in ("good", {}), ("bad", {"level": 0.2}):
        y, mask = shot(**flaws)
        np.save("y.npy", y)
        np.save("mask.npy", mask)
        command = ["reconstruct", "y.npy", "--mask", "mask.npy", "--preset", "live"]
        assert main([*command, "--set", "calibration.bench=false", "-o", f"{name}.zarr"]) == 0
    good, bad, _ = capsys.readouterr().out.split("pictures:")
    assert "verdict: no sign of a fault" in good
    assert f"verdict: DOUBTFUL\n  {CAUSES['strong']}\n" in bad
    assert xarray.open_zarr("bad.zarr").attrs["verdict"]["doubtful"] is True
