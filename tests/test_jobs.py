"""The work of a study's rules, its summary and pruning, in this process."""

import io
import shlex
import shutil
import socket
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import contents, plain, scene
from studies import finished, planned, table

import unprism
from unprism.cli import main
from unprism.io.stores import read_store
from unprism.study import CONFIG, gpus
from unprism.study import __main__ as by_hand
from unprism.study.jobs import jobs_of, show_warning
from unprism.study.memory import PeakMemory
from unprism.study.sources import Digests
from unprism.study.subprocesses import solve_in_subprocess

METHOD = "methods: {m: {preset: gap-tv, rounds: 1, steps: 2}}\n"
STUDY = METHOD + "datasets: {d: {scenes: 'data/*.npy'}}"


@pytest.fixture(autouse=True)
def _scene(_own_folder_and_seed, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())  # prune adds the study's folder
    Path("data").mkdir()
    np.save("data/a.npy", plain(scene(24, 4)))


@pytest.mark.parametrize(
    ("optics", "offsets"),
    [
        ("{}", [6, 4, 2, 0]),
        ("{step: 2}", [6, 4, 2, 0]),
        ("{direction: right}", [0, 2, 4, 6]),
    ],
)
def test_a_snapshot_s_record_decides_only_what_the_config_leaves_out(optics, offsets):
    unprism.simulate("data/a.npy", output="y.zarr", direction="left")
    (run,) = planned(f"datasets: {{lab: {{snapshots: y.zarr}}}}\noptics: {optics}")
    jobs_of(run)[0].perform(Digests(), "cpu")
    assert read_store(run.snapshot.path)["offset"].values.tolist() == offsets


def test_a_study_and_the_command_take_the_same_step_from_a_mask_stack():
    mask = np.random.RandomState(0).rand(24, 24) > 0.5
    bands = [np.pad(mask, ((0, 0), (3 * band, 9 - 3 * band))) for band in range(4)]
    np.save("stack.npy", np.stack(bands, -1))
    (run,) = planned("datasets: {d: {scenes: data/a.npy}}\nmasks: {m: stack.npy}")
    jobs_of(run)[0].perform(Digests(), "cpu")
    assert main(["simulate", "data/a.npy", "--mask", "stack.npy", "-o", "y.zarr"]) == 0
    by_command = read_store(Path("y.zarr"))
    assert by_command["offset"].values.tolist() == [0, 3, 6, 9]
    assert by_command.equals(read_store(run.snapshot.path))


def test_another_program_s_cube_in_other_units_needs_a_scale():
    np.save("a.npy", 1000 * (np.load("data/a.npy") - 0.01))
    config = "datasets: {d: {scenes: data/a.npy}}\nmethods: {x: {cubes: '{scene}.npy'}}"
    with pytest.raises(unprism.InputError, match="units seem to differ"):
        finished(config)
    finished(config.replace("{cubes", "{scale: 0.001, cubes"))
    (row,) = table(".")
    assert row["psnr"] == pytest.approx(40, abs=0.2)
    assert row["psnr_cube"] == pytest.approx(40, abs=0.2)


def test_a_log_s_command_repeats_its_job(monkeypatch):
    np.save("data/-it's $HOME.npy", plain(scene(24, 4, "chart")))
    run = next(run for run in finished(STUDY) if run.labels["scene"] != "a")
    expected = read_store(run.cube)["x"]
    (solve,) = (job for job in jobs_of(run) if job.rule == "solve")
    log = solve.log.read_text()
    assert f"input: {run.snapshot.path}\n" in log
    assert f"output: {run.cube}\n" in log
    for made in ("results", ".unprism/checkpoints", ".unprism/starts"):
        shutil.rmtree(made)

    command = shlex.split(log.splitlines()[0].removeprefix("command: "))
    assert command[:3] == ["python", "-m", "unprism.study"]
    monkeypatch.setattr(sys, "argv", command[2:])
    assert by_hand.main() == 0
    assert list(run.cube.parent.iterdir()) == [run.cube]
    np.testing.assert_array_equal(read_store(run.cube)["x"], expected)


def test_a_log_keeps_its_job_s_warnings_and_error(monkeypatch):
    job = jobs_of(planned(STUDY)[0])[0]
    monkeypatch.setattr(warnings, "showwarning", show_warning)
    with pytest.raises(KeyError), job.logged(CONFIG):
        warnings.warn("the mask is dim", stacklevel=1)
        raise KeyError("band")
    assert "warning: the mask is dim\nTraceback" in job.log.read_text()
    assert job.logged_error() == "KeyError: 'band'"


def test_a_command_must_name_one_job(monkeypatch, capsys):
    planned(STUDY + "\nseeds: [0, 1]")
    monkeypatch.setattr(sys, "argv", ["study", "solve"])
    assert by_hand.main() == 1
    assert "2 jobs match; choose one with --seed" in capsys.readouterr().err


def test_a_plug_in_edited_during_a_study_does_not_fill_the_old_key():
    Path("mine.py").write_text("print('loading')\ndef denoise(cube, sigma): return 0.9 * cube")
    prior = "prior: {name: plugin, function: 'mine.py:denoise'}"
    (run,) = planned(STUDY.replace("steps: 2", prior))
    Path("mine.py").write_text("print('loading')\ndef denoise(cube, sigma): return 0.8 * cube")
    log = io.StringIO()
    with pytest.raises(unprism.SolveError, match=r"^an input file or the code changed"):
        solve_in_subprocess(jobs_of(run)[2], CONFIG, 1, log)
    assert log.getvalue() == "loading\n"


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        ("x/0.0.0", lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:]),
        ("x/0.0.0", lambda data: data[:-1]),
        ("x/.zarray", lambda data: data.replace(b"<f4", b">f4")),
    ],
    ids=["flipped", "cut short", "metadata"],
)
def test_a_damaged_cube_is_a_failed_run(part, damage):
    (run,) = finished(STUDY)
    assert table(".")[0]["status"] == "ok"
    (run.cube / part).write_bytes(damage((run.cube / part).read_bytes()))
    finished(STUDY)
    assert table(".")[0]["error"] == f"{run.cube}: the store is damaged; delete it and run again"


@pytest.mark.parametrize("made_by_0_2_0", [False, True])
def test_only_our_own_pictures_are_replaced(made_by_0_2_0):
    gallery = Path("results/pictures")
    finished(STUDY)
    if made_by_0_2_0:
        (gallery / ".unprism.json").unlink()
    shutil.copy(gallery / "a_m.srgb.png", gallery / "best.png")
    (gallery / "figures").mkdir()
    (gallery / "figures/notes.txt").write_text("mine")
    mine = {
        path: data for path, data in contents(gallery).items() if path.stem in ("best", "notes")
    }

    (run,) = finished(STUDY.replace("{m:", "{renamed:"))
    ours = gallery / "a_renamed.srgb.png"
    assert set(contents(gallery)) == {*mine, ours, gallery / ".unprism.json"}

    ours.write_text("annotated")
    finished(STUDY.replace("{m:", "{renamed:"))
    assert ours.read_bytes() == (run.scores / "srgb.png").read_bytes()
    assert b"annotated" in contents(gallery).values()
    assert mine.items() <= contents(gallery).items()


WEIGHTED = """
from dataclasses import dataclass

@dataclass(frozen=True)
class Mine:
    weights: str

    def denoiser(self, estimate, strength, basis, random):
        return lambda noisy, guide: 0.999 * noisy
"""


@pytest.mark.parametrize(
    ("link", "target", "config"),
    [
        ("data/b.npy", "b.npy", STUDY),
        ("data/b", "bands", STUDY.replace("data/*.npy", "data")),
        ("more/away", ".", STUDY.replace("data/*.npy", "more/*/*.npy")),
        ("other", ".", STUDY.replace("{m:", "{x: {cubes: 'other/cubes/{scene}.npy'}, m:")),
        ("w", ".", STUDY.replace("steps: 2", "prior: {name: 'mine.py:Mine', weights: w/b.npy}")),
    ],
    ids=["file", "folder", "inside a glob", "another program's cube", "weights"],
)
def test_prune_deletes_nothing_while_a_drive_is_away(link, target, config, capsys):
    cube = plain(scene(24, 4, "chart"))
    Path("drive/bands").mkdir(parents=True)
    Path("more/here").mkdir(parents=True)
    Path("drive/cubes").mkdir()
    for name in ("drive/b.npy", "more/here/c.npy"):
        np.save(name, cube)
    np.save("drive/cubes/a.npy", np.load("data/a.npy") * 0.99)
    for index in range(4):
        tifffile.imwrite(f"drive/bands/{index}.tif", cube[..., index])
    Path("mine.py").write_text(WEIGHTED)
    Path(link).symlink_to(Path("drive", target).absolute())
    finished(config)
    stored = contents("results/store")

    Path("drive").rename("unplugged")
    assert main(["prune", "--delete"]) == 1
    assert f"{link} is a link to" in capsys.readouterr().err
    Path("unplugged").rename("drive")
    assert main(["prune", "--delete"]) == 0
    assert contents("results/store") == stored


def test_each_solve_gets_its_own_gpu_on_each_host(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus.time, "sleep", lambda _: pytest.fail("it waited for a free GPU"))
    monkeypatch.setattr(gpus, "card_fault", lambda _: None)
    held = [gpus.claim_gpu(2), gpus.claim_gpu(2)]
    assert [index for index, _ in held] == [0, 1]
    held[0][1].release()
    held.append(gpus.claim_gpu(2))
    assert held[-1][0] == 0

    with monkeypatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "1,2")
        assert gpus.claim_gpu(2)[0] == 1  # its first card is the one held as 1
    monkeypatch.setattr(socket, "gethostname", lambda: "another-node")
    assert gpus.claim_gpu(2)[0] == 0


def test_a_gpu_without_kernels_is_passed_over(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus, "card_fault", lambda card: None if card.index == 1 else "no kernel")
    assert gpus.claim_gpu(3)[0] == 1
    with pytest.raises(unprism.SolveError, match="cannot use any GPU: no kernel"):
        gpus.claim_gpu(1)


def test_peak_memory_counts_what_was_freed_but_not_what_came_before():
    def hold(megabytes):
        block = np.ones(megabytes * 2**20, np.uint8)
        time.sleep(0.2)
        del block

    hold(300)
    with PeakMemory() as idle:
        pass
    with PeakMemory() as busy:
        hold(150)
    assert 100 < busy.megabytes - idle.megabytes < 200
