import base64
import json
import os
import re
import signal
import subprocess
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, contents, plain, run, save_capture, scene
from studies import QUICK, commit, configure, new_study, solves, table

import unprism
from unprism.cli import main
from unprism.study.scaffold import COPIED, create_study
from unprism.study.workflow import Workflow


def test_no_sequence_of_edits_and_checkouts_leaves_a_stale_result(tmp_path, capsys, monkeypatch):
    study = new_study(tmp_path / "my study", methods={"m": QUICK | {"eta": 0.001}})
    monkeypatch.chdir(study)
    run("dvc", "remote", "add", "-d", "shelf", str(tmp_path / "shelf"))
    run("dvc", "add", "data")
    assert solves(run("dvc", "repro")) == 1
    first = table(study)
    commit(study, "one")

    configure(study, methods={"m": QUICK | {"eta": 2}})
    assert solves(run("dvc", "repro")) == 1
    second = table(study)
    assert abs(second[0]["psnr"] - first[0]["psnr"]) > 0.1
    assert "d.random.clean.m.psnr" in run("dvc", "metrics", "diff")
    commit(study, "two")
    run("dvc", "push")

    run("git", "checkout", "one")
    run("dvc", "checkout")
    assert table(study) == first
    configure(study, methods={"m": QUICK | {"eta": 2}})
    assert "resuming after round 2 of 2" in run("dvc", "repro")
    assert table(study)[0]["psnr"] == second[0]["psnr"]

    run("dvc", "exp", "run", "-n", "trial", "-S", "config/config.yaml:methods.m.eta=1e-3")
    assert table(study)[0]["psnr"] == first[0]["psnr"]
    before = contents("results"), run("git", "status", "--short")
    assert main(["compare", "two", "trial", "--html", str(tmp_path / "both.html")]) == 0
    assert "methods.m.eta: 2.0 -> 0.001" in capsys.readouterr().out
    page = (tmp_path / "both.html").read_text(encoding="utf-8")
    assert page.count('id="array-') == 3
    assert f"two, commit {run('git', 'rev-parse', 'two')[:10]}" in page
    assert (contents("results"), run("git", "status", "--short")) == before

    clone = tmp_path / "clone"
    run("git", "clone", "--branch", "two", str(study), str(clone))
    run("dvc", "pull", cwd=clone)
    assert solves(run("snakemake", cwd=clone)) == 0
    assert table(clone) == second


def test_one_bad_scene_does_not_cost_the_others(tmp_path, capsys):
    new_study(tmp_path)
    Path("data/broken.npy").write_bytes(Path("data/a.npy").read_bytes()[:500])
    output = run("snakemake", ok=False)
    assert "1 of 2 runs failed" in output
    good, bad = table(tmp_path)
    assert (good["status"], bad["status"]) == ("ok", "failed")
    assert "data/broken.npy: cannot read it" in bad["error"]
    assert json.loads(Path("results/metrics.json").read_text())["d"]["random"]["clean"]["m"] == {
        "runs": 2,
        "failed": 1,
    }
    assert "1 of 2 failed" in Path("results/table.md").read_text()

    np.save("data/broken.npy", plain(scene(32, 6, "chart")))
    (command,) = re.findall(r"rerun: (.*)", output)
    assert "simulate: wrote results/store/simulated/broken-" in run("sh", "-c", command)
    output = run("snakemake")
    assert solves(output) == 1
    assert "(Rule: simulate)" not in output

    Path("data/broken.npy").unlink()
    Path("results/store/cubes/notes.txt").write_text("mine")
    kept = contents("results/store")
    main(["prune"])
    assert "cubes/broken-" in capsys.readouterr().out
    assert contents("results/store") == kept
    main(["prune", "--delete"])
    assert not [
        *Path("results/store").rglob("broken-*"),
        *Path(".unprism/checkpoints").glob("broken-*"),
    ]
    assert contents("results/store") == {
        p: data for p, data in kept.items() if "broken-" not in str(p.relative_to("results"))
    }


# While the file `slow` exists, the solve lasts long enough for a checkpoint, and costs no CPU.
SLOW_DENOISER = """
import os, time

def denoise(cube, sigma):
    time.sleep(0.3 * os.path.exists("slow"))
    return 0.9 * cube + 0.1 * cube.mean((0, 1))
"""


def test_a_killed_workflow_resumes_to_the_result_of_the_api(tmp_path):
    changes = {"rounds": 30, "steps": 2, "prior": {"name": "plugin", "function": "slow.py:denoise"}}
    new_study(tmp_path, methods={"m": QUICK | changes}, threads=1)
    Path("slow.py").write_text(SLOW_DENOISER)
    Path("slow").touch()
    with subprocess.Popen(["snakemake"], start_new_session=True) as process:
        while not list(Path().glob(".unprism/checkpoints/*/*/round-*")):
            assert process.poll() is None
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
    Path("slow").unlink()
    resumed = re.search(r"resuming after round (\d+) of 30", run("snakemake"))
    assert 0 < int(resumed[1]) < 30
    (log,) = Path(".unprism/logs/solve").iterdir()
    assert resumed[0] in log.read_text()
    snapshot = unprism.simulate("data/a.npy")
    expected = unprism.reconstruct(snapshot, preset="fast", parameters=changes)
    np.testing.assert_array_equal(
        unprism.load(Path("results", table(tmp_path)[0]["cube"])), expected["x"]
    )


def test_a_half_recorded_or_forced_step_hides_no_other(tmp_path):
    new_study(tmp_path)
    output = run("snakemake", "--until", "simulate", "--quiet", "host")
    assert re.search(r"rule simulate:\s+input: data/a.npy\n", output)
    (snapshot,) = Path("results/store/simulated").iterdir()
    marker = base64.urlsafe_b64encode(str(snapshot).encode()).decode()
    Path(".snakemake/incomplete", marker).write_text('{"external_jobid": null}')
    run("snakemake")
    assert table(tmp_path)[0]["status"] == "ok"

    configure(tmp_path, seeds=[1])
    assert "1 of 1 runs failed" in run("snakemake", "--forcerun", "simulate", ok=False)


def test_captures_on_a_cluster_executor(tmp_path):
    new_study(tmp_path, datasets={"lab": {"snapshots": "y.npy", "mask": "mask.npy"}})
    save_capture()
    Path("config/config.yaml").rename("lab.yaml")
    # The config gains a key while the solve is in the queue.
    Path("submit.sh").write_text("""sed -i.old '1s/{/{"threads": 1,/' lab.yaml; bash "$1"\n""")
    cluster = ["--executor", "cluster-generic", "--cluster-generic-submit-cmd", "bash submit.sh"]
    cluster += ["--jobs", "1", "--configfile", "lab.yaml", "--config", "seeds=[3]"]
    run("snakemake", *cluster, "--seconds-between-status-checks", "1")
    (row,) = table(tmp_path)
    assert (row["psnr"], row["seed"]) == (None, 3)
    assert 0 < row["held_out_error"] < 0.2
    assert row["peak_memory_mb"] > 50
    assert list(Path("results/pictures").glob("*.fit.png"))


def test_a_mistyped_key_stops_before_any_job(tmp_path):
    new_study(tmp_path, methods={"m": {"round": 3}})
    output = run("snakemake", ok=False)
    assert "config/config.yaml: methods.m: unknown key 'round'" in output
    assert "Traceback" not in output
    assert not Path("results").exists()


def test_a_study_made_by_0_2_0_is_told_what_to_do():
    with pytest.raises(Exception, match="replace all of Snakefile") as told:
        Workflow(None, {})
    code = [line for line in (ROOT / "Snakefile").read_text().splitlines() if line[:1].isalpha()]
    assert "\n".join(code) in str(told.value)


def test_init_never_overwrites(tmp_path):
    Path(".gitignore").write_text("mine")
    create_study(tmp_path)
    assert not Path("workflow").exists()
    assert Path(".gitignore").read_text().startswith("mine\n")
    assert "analytics = false" in Path(".dvc/config").read_text()
    Path("config/config.yaml").write_text("mine")
    before = contents(".")
    with pytest.raises(unprism.InputError, match=r"already has config/config.yaml"):
        create_study(tmp_path)
    assert contents(".") == before


def test_the_wheel_ships_the_rules_and_all_that_init_copies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    files = [
        file.relative_to(ROOT).as_posix()
        for part in (*COPIED, "workflow/**/*.smk")
        for file in ROOT.glob(part)
    ]
    assert wheel["force-include"] == {file: f"unprism/study/template/{file}" for file in files}
