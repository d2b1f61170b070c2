"""A study's trainings, a researcher's own methods, and the export of its cubes."""

import json
import shutil
from pathlib import Path
from shlex import split

import numpy as np
import pytest
import xarray
from helpers import ROOT, plain, run, save_capture, scene
from lab_camera import LabCamera
from scipy.io import loadmat, savemat
from studies import QUICK, finished, planned, table

import unprism
from unprism import InputError
from unprism.cli import main
from unprism.io.stores import write_store
from unprism.study.compare import Comparison
from unprism.study.jobs import jobs_of
from unprism.study.sources import Digests
from unprism.study.versions import open_version

LEARNT = QUICK | {"prior": "learnt-tiles"}
EXAMPLE = f"{ROOT}/docs/examples/projection.py:project_and_blur"
pytestmark = pytest.mark.filterwarnings("ignore:.*fits data.* best when")  # one step is too few
SCENES = {"d": {"scenes": "data/*.npy"}}


@pytest.fixture
def scenes():
    Path("data").mkdir()
    for name, kind in (("a", "spheres"), ("b", "leaves")):
        np.save(f"data/{name}.npy", plain(scene(24, 4, kind)))


def config(methods, datasets=SCENES, **others):
    return json.dumps({"datasets": datasets, "methods": methods, **others})


def test_snakemake_trains_what_a_method_needs(scenes, monkeypatch):
    text = config(
        {"adapted": LEARNT | {"training": "lab"}, "own": {"function": EXAMPLE}},
        {"d": {"scenes": "data/a.npy"}},
        trainings={"lab": {"scenes": "data/a.npy", "crop": [0, 0, 16, 16], "updates": 1}},
    )
    weights = planned(text)[0].training.weights
    shutil.copy(ROOT / "Snakefile", ".")
    run("snakemake", "--cores", "1", "--until", "train")
    log = Path(f".unprism/logs/train/{weights.stem}.log").read_text()
    assert "input: data/a.npy" in log
    assert "update 1 of 1" in log

    trained = weights.read_bytes()
    weights.unlink()
    monkeypatch.delattr("unprism.api.train.TrainingJob.run")  # they come back without training
    finished(text)
    assert weights.read_bytes() == trained
    adapted, own = table(".")
    assert (adapted["trained_on"], own["trained_on"]) == (True, False)
    cube = xarray.open_zarr(Path("results", adapted["cube"]))
    assert Path(cube.parameters["prior"]["weights"]) == weights
    means = json.loads(Path("results/metrics.json").read_text())["d"]["random"]["clean"]
    assert "psnr" not in means["adapted"]
    assert means["own"]["psnr"] > 15


def test_a_scene_that_was_trained_on_is_marked_and_in_no_mean(scenes):
    savemat("renamed.mat", {"img": np.load("data/a.npy")})
    unprism.train("renamed.mat", output="first.safetensors", updates=1, crop=(0, 0, 16, 16))
    unprism.train(
        np.ones((16, 16, 4)), start="first.safetensors", output="w.safetensors", updates=1
    )
    cropped = {"d": SCENES["d"] | {"crop": [4, 4, 20, 20]}}
    finished(config({"plain": QUICK, "lab": LEARNT | {"prior.weights": "w.safetensors"}}, cropped))

    rows = {(row["scene"], row["method"]): row for row in table(".")}
    assert [labels for labels, row in rows.items() if row["trained_on"]] == [("a", "lab")]
    means = json.loads(Path("results/metrics.json").read_text())["d"]["random"]["clean"]
    *_, of_a, of_b, mean = Path("results/table.md").read_text().splitlines()
    for method in ("plain", "lab"):
        assert means[method]["psnr"] == pytest.approx(rows["b", method]["psnr"], abs=1e-3)
        assert f"{rows['b', method]['psnr']:.2f}" in mean
    assert (of_a.count("trained on"), of_b.count("trained on")) == (1, 0)
    assert "One scene. Left out as trained on: a" in Path("results/report.html").read_text()
    assert xarray.open_zarr("results/scores.zarr")["trained_on"].sum() == 1
    comparison = Comparison(open_version("results"), open_version("results"), "psnr")
    assert [list(change.scenes) for change in comparison.changes] == [["a", "b"], ["b"]]
    assert "trained on the scene (1 runs): a / lab" in comparison.text()


def test_a_training_is_keyed_by_its_inputs_and_pruned(scenes):
    def names(**entry):
        methods = {"plain": LEARNT, "adapted": LEARNT | {"training": "lab"}}
        datasets = {"d": {"scenes": "data/b.npy"}}
        trainings = {"lab": {"scenes": "data/a.npy"} | entry}
        shipped, adapted = planned(config(methods, datasets, trainings=trainings))
        return shipped.name, adapted.name, adapted.training.weights

    variants = [names(), names(updates=5), names(seed=1), names(bin=2), names(mask="data/b.npy")]
    np.save("data/a.npy", 2 * np.load("data/a.npy"))
    shipped, adapted, weights = zip(*variants, names(), strict=True)
    assert [len(set(each)) for each in (shipped, adapted, weights)] == [1, 6, 6]

    weights[0].parent.mkdir(parents=True)
    for file in weights:
        file.touch()
    assert main(["prune", "--delete"]) == 0
    assert [file for file in weights if file.exists()] == [weights[-1]]


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (LEARNT | {"training": "lap"}, "did you mean 'lab'"),
        ({"preset": "gap-tv", "training": "lab"}, "is for the prior learnt-tiles"),
        ({"function": "mine.py"}, "file.py:name"),
        ({"function": "mine.py:f", "steps": 3}, "unknown key 'steps'"),
    ],
)
def test_a_wrong_method_stops_the_plan(scenes, method, cause):
    with pytest.raises(InputError, match=cause):
        planned(config({"m": method}, trainings={"lab": {}}))


def test_an_own_method_is_scored_timed_and_keyed_by_its_source(scenes):
    shutil.copy(EXAMPLE.partition(":")[0], "mine.py")
    save_capture(24, 4)
    datasets = {"d": {"scenes": "data/a.npy"}, "lab": {"snapshots": "y.npy", "mask": "mask.npy"}}
    own = {"function": "mine.py:project_and_blur"}
    text = config({"long": own, "short": own | {"options": {"steps": 1}}}, datasets)
    before = finished(text)
    long, short, captured, _ = table(".")
    assert long["psnr"] > short["psnr"] + 1
    assert long["seconds"] > 0 and long["peak_memory_mb"] > 0
    assert (captured["status"], captured["psnr"]) == ("ok", None)
    assert captured["residual"] < 1e-3
    assert planned(text)[0].name == before[0].name
    Path("mine.py").write_text(Path("mine.py").read_text().replace("0.1", "0.2"))
    assert planned(text)[0].name != before[0].name


@pytest.mark.filterwarnings("ignore:.*reflectance is unreliable")
def test_an_own_method_gives_a_cameras_reflectance():
    lab = LabCamera()
    lines = 450, 540, 650
    np.save("white.npy", lab.snapshot(lambda _: 1.0))
    frames = [lab.frame(line) for line in lines]
    camera = unprism.calibrate(frames, lines=lines, dark=lab.dark(), white="white.npy")
    write_store(Path("camera.zarr"), camera)
    datasets = {"lab": {"snapshots": "white.npy", "camera": "camera.zarr"}}
    (solved,) = planned(config({"own": {"function": EXAMPLE}}, datasets))
    for job in jobs_of(solved)[:-1]:
        job.perform(Digests(), "cpu")
    assert np.median(unprism.load(solved.cube)) == pytest.approx(1, abs=0.15)


def test_a_faulty_method_fails_only_its_own_runs(scenes):
    Path("mine.py").write_text(
        "def turned(y, H): return H.adjoint(y).permute(1, 2, 0)\n"
        "def nothing(y, H): pass\n"
        "def infinite(y, H): return H.adjoint(y) / 0\n"
        "def raises(y, H): raise KeyError('oops')\n"
        "def vandal(y, H): return H.adjoint(y.zero_()).numpy()\n"
    )
    causes = {
        "turned": "(24, 24, 4), but as (band, row, col) must be (4, 24, 24)",
        "nothing": "not NoneType",
        "infinite": "NaN or infinite",
        "raises": "KeyError: 'oops'",
        "absent": "cannot load",
    }
    methods = {name: {"function": f"mine.py:{name}"} for name in (*causes, "vandal")}
    finished(config(methods, {"d": {"scenes": "data/a.npy"}}), may_fail=True)
    *failed, vandal = table(".")
    assert [causes[row["method"]] in row["error"] for row in failed] == [True] * len(causes)
    assert vandal["residual"] == pytest.approx(1)
    assert main(split("export -o {method}.npy")) == 1
    assert [path.name for path in Path().glob("*.npy")] == ["vandal.npy"]


def test_export_writes_cubes_under_plain_names(scenes, capsys):
    own = {"function": EXAMPLE}
    runs = finished(config({"../{scene}": own, "short": own | {"options": {"steps": 1}}}))
    assert main(split("export -o out/{scene}.mat")) == 1
    assert "put {method} in the output" in capsys.readouterr().err
    assert not Path("out").exists()

    for _ in range(2):
        assert main(split("export -o out/{scene}_{method}.mat")) == 0
    names = {f"{name}_{method}.mat" for name in "ab" for method in (".._{scene}", "short")}
    assert {path.name for path in Path("out").glob("*.mat")} == names
    stored = xarray.open_zarr(runs[-1].cube)["x"]
    np.testing.assert_array_equal(loadmat("out/b_short.mat")["x"], plain(stored))

    assert main(split("export --method short -o data/{scene}.npy")) == 1
    assert "unprism did not write it" in capsys.readouterr().err
    assert main(split("export --method short --scene b -o one.zarr")) == 0
    np.testing.assert_array_equal(unprism.load("one.zarr"), stored)
    assert main(split("export --method long -o one.zarr")) == 1
    assert "no cube has the method 'long'" in capsys.readouterr().err
