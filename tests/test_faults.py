"""Crashes, full disks and damaged stores end in the right result or a clear error."""

import errno
import json
import shutil
import signal
import subprocess
import time
from pathlib import Path
from shlex import split

import numpy as np
import pytest
import xarray
from helpers import BRIEF, ROOT, contents, plain, psnr, run, save_capture, scene

import unprism
from unprism.api import progress
from unprism.io import atomic
from unprism.io.checkpoints import read_state
from unprism.io.stores import FORMAT_VERSION, read_store

FIXTURES = ROOT / "tests" / "fixtures"


def reconstruct(output="out.zarr", **changes):
    return unprism.reconstruct(
        "y.npy", "mask.npy", output, preset="fast", parameters=BRIEF | changes
    )


def interrupt(monkeypatch, **changes):
    """Ctrl-C in the third round."""
    ticks = iter(range(7))

    def advance(self, steps=1):
        if next(ticks, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(progress.Bar, "advance", advance)
        with pytest.raises(KeyboardInterrupt):
            reconstruct(**changes)
    (checkpoint,) = Path().glob(".out.zarr.checkpoints/*/round-000002.zarr")
    return checkpoint


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_command_resumes_to_the_identical_result(how):
    save_capture()
    hasty = "import unprism.api.solve as s; s.SECONDS_BETWEEN_CHECKPOINTS = 0; "
    hasty += "import unprism.__main__"
    arguments = split("reconstruct y.npy --mask mask.npy --set steps=8 --set fit.steps=3 -o")
    with subprocess.Popen(["python", "-c", hasty, *arguments, "out.zarr"]) as process:
        while not list(Path().glob(".out.zarr.checkpoints/*/round-*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(how)
    assert process.returncode != 0
    assert not Path("out.zarr").exists()
    assert "resuming after round" in run("unprism", *arguments, "out.zarr")
    whole = unprism.reconstruct("y.npy", "mask.npy", parameters={"steps": 8, "fit.steps": 3})
    np.testing.assert_array_equal(xarray.open_zarr("out.zarr")["x"], whole["x"])


@pytest.mark.parametrize("change", ["parameter", "input", "chunk", "none"])
def test_only_an_intact_checkpoint_of_the_same_work_is_resumed(
    change, monkeypatch, capsys, recwarn
):
    save_capture()
    checkpoint, changes = interrupt(monkeypatch), {"eta": 0.01} if change == "parameter" else {}
    if change == "input":
        np.save("y.npy", np.load("y.npy") + 0.01)
    if change == "chunk":
        (checkpoint / "x" / "0.0.0").unlink()
    cube = reconstruct(**changes)
    assert checkpoint.exists() == (change in ("parameter", "input"))
    assert ("resuming" in capsys.readouterr().err) == (change == "none")
    assert any("damaged" in str(warning.message) for warning in recwarn) == (change == "chunk")
    np.testing.assert_array_equal(cube["x"], reconstruct(None, **changes)["x"])


@pytest.mark.parametrize(
    "damage", [lambda data: None, lambda data: data[:-40], lambda data: b"?" + data[1:]]
)
def test_a_damaged_result_is_detected(damage):
    save_capture()
    reconstruct()
    chunk = Path("out.zarr/x/0.0.0")
    damaged = damage(chunk.read_bytes())
    chunk.unlink() if damaged is None else chunk.write_bytes(damaged)
    with pytest.raises(unprism.InputError, match=r"out.zarr: the store is damaged"):
        unprism.load("out.zarr")


@pytest.mark.parametrize("output", ["out.zarr", "out.mat"])
@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_failing_disk_keeps_the_earlier_result(output, code, monkeypatch):
    def fail(descriptor):
        raise OSError(code, errno.errorcode[code])

    save_capture()
    reconstruct(output)
    before = contents(".")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(unprism.UnprismError, match=f"{output}.*cannot write it"):
        reconstruct(output, seed=1)
    assert before.items() <= contents(".").items()


def test_a_result_that_a_kill_left_aside_is_put_back():
    save_capture()
    first = reconstruct()
    Path(".out.zarr.partial").mkdir()
    Path("out.zarr").rename(".out.zarr.partial/old")
    with pytest.raises(unprism.UnprismError, match="full"), atomic.staged(Path("out.zarr")):
        raise OSError("a short write")
    np.testing.assert_array_equal(unprism.load("out.zarr"), first["x"])


def test_two_runs_cannot_share_an_output():
    save_capture()
    lock = atomic.exclusive(Path(".out.zarr.lock"), "the first run")
    with pytest.raises(unprism.UnprismError, match="another run is writing it"):
        reconstruct()
    lock.release()


@pytest.mark.parametrize(
    "output",
    [
        "y.npy",
        "link.npy",
        "notes.zarr",
        "snapshot.zarr",
        "theirs.mat",
        "photo.zarr",
        "added.zarr",
        "envi.hdr",
        "out.txt",
    ],
)
def test_nothing_of_the_users_is_replaced(output):
    unprism.simulate(plain(save_capture()), output="snapshot.zarr")
    reconstruct("added.zarr")
    Path("link.npy").symlink_to("mask.npy")
    Path("notes.zarr").mkdir()
    for name in (
        "notes.zarr/notes.txt",
        "added.zarr/notes.txt",
        "theirs.mat",
        "photo.srgb.png",
        "envi.img",
    ):
        Path(name).write_text("mine")
    before = contents(".")
    with pytest.raises(unprism.InputError):
        reconstruct(output)
    assert contents(".") == before


@pytest.mark.parametrize("output", ["out.zarr", "out.mat", "out.hdr"])
def test_our_own_output_is_replaced(output):
    save_capture()
    reconstruct(output)
    np.testing.assert_array_equal(reconstruct(output, seed=1)["x"], unprism.load(output))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stores_of_every_format_version_open_whole(version):
    folder = FIXTURES / f"format-{version}"
    truth, cube = scene(16, 4), unprism.load(folder / "cube.zarr")
    np.testing.assert_array_equal(cube, xarray.open_zarr(folder / "cube.zarr")["x"])
    assert cube["wavelength"].values.tolist() == np.linspace(450, 650, 4).tolist()
    assert psnr(unprism.reconstruct(folder / "snapshot.zarr", preset="fast")["x"], truth) > (
        psnr(cube, truth) - 2  # solvers scatter by a decibel on 16 x 16 pixels
    )
    state, _ = read_state(folder / "checkpoint.zarr", "fixture")
    stored, network = xarray.open_zarr(folder / "checkpoint.zarr"), state.network
    found = {"x": state.x, "b": state.b, "v": state.v, "noise": state.calibrations[0].variance}
    for name, tensor in (found | vars(network)).items():
        np.testing.assert_array_equal(tensor, stored[name])
    assert read_store(folder / "scores.zarr")["method"].values.tolist() == ["fast"]


def test_a_store_from_a_newer_version_is_refused():
    shutil.copytree(FIXTURES / "format-1" / "cube.zarr", "new.zarr")
    attrs = Path("new.zarr/.zattrs")
    attrs.write_text(json.dumps(json.loads(attrs.read_text()) | {"unprism_format": 99}))
    with pytest.raises(unprism.InputError, match=r"new.zarr: its format version is 99.*upgrade"):
        unprism.load("new.zarr")
