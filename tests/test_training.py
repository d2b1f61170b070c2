import json
from dataclasses import replace
from pathlib import Path
from shlex import split

import numpy as np
import pytest
import torch
from helpers import BRIEF, plain, save_capture, scene
from pretend_device import DEVICE, pretend_device
from scipy.io import savemat

import unprism
from unprism.api import train as driver
from unprism.api.train import TrainingJob
from unprism.api.trained_on import trained_scenes
from unprism.cli import main
from unprism.learning import examples, trainer
from unprism.learning.examples import Strips
from unprism.learning.photographs import sample_photographs
from unprism.optics import random_mask
from unprism.priors import weights

LEARNT = BRIEF | {"prior": "learnt-tiles"}
ADAPT = "train a.npy --mask m.npy --updates 3 -o"


@pytest.fixture(autouse=True)
def _small_and_brief(monkeypatch):
    monkeypatch.setattr(examples, "STRIP", (16, 24))
    monkeypatch.setattr(trainer, "SOLVE", replace(trainer.SOLVE, rounds=2, steps=3))
    np.save("a.npy", plain(scene(32, 6)))
    np.save("m.npy", random_mask((24, 40)).numpy())


def stop_in_update(patch, number, error):
    """It stops after the weights have changed, so what is in memory is no state to resume."""

    def update(training, *others):
        trainer.update(training, *others)
        if training.done == number:
            training.losses.pop()
            raise error

    patch.setattr(driver, "update", update)


def test_with_no_inputs_it_is_the_job_of_the_shipped_weights(monkeypatch):
    assert main(split("train --updates 2 -o w.safetensors")) == 0
    job = TrainingJob(Strips(sample_photographs()), None, 2, seed=0)
    job.run(Path("job.safetensors"), Path("work"), {"scenes": [], "camera": None}, bar=False)
    assert Path("w.safetensors").read_bytes() == Path("job.safetensors").read_bytes()

    monkeypatch.setattr(TrainingJob, "run", lambda job, *_, **__: job)
    whole, adapted = (unprism.train(*cubes, output="w.safetensors") for cubes in ([], ["a.npy"]))
    assert (whole.updates, whole.start, whole.seed) == (4000, None, 0)
    assert (adapted.updates, adapted.start) == (1500, weights.read(None))


def test_adapted_weights_record_all_that_they_saw_and_change_the_cube(capsys):
    first = unprism.train("a.npy", mask="m.npy", output="first.safetensors", updates=1)
    savemat("b.mat", {"img": plain(scene(32, 6, "leaves"))})
    second = unprism.train(
        "b.mat", start="first.safetensors", output="w.safetensors", updates=2, crop=(0, 0, 20, 20)
    )
    assert (first["scenes"][0]["name"], first["camera"]["name"]) == ("a.npy", "m.npy")
    assert second["earlier"][0] == {"scenes": first["scenes"], "camera": first["camera"]}
    assert second["start"] == weights.read("first.safetensors").digest
    assert set(trained_scenes("first.safetensors")) < set(trained_scenes("w.safetensors"))

    save_capture(24, 6)
    shipped = unprism.reconstruct("y.npy", "mask.npy", preset="fast", parameters=LEARNT)
    solve = "reconstruct y.npy --mask mask.npy --weights w.safetensors --set rounds=3 --set steps=3"
    assert main(split(f"{solve} --preset fast --set prior=learnt-tiles -o x.npy")) == 0
    prior = json.loads(Path("x.npy.json").read_text())["parameters"]["prior"]
    assert prior["digest"] == weights.read("w.safetensors").digest
    assert 0 < np.abs(np.load("x.npy") - plain(shipped["x"])).mean() < 0.05
    assert main(split(f"{solve} --preset gap-tv -o x.npy")) == 1
    assert "this method does not use" in capsys.readouterr().err


def test_it_resumes_to_the_same_bytes(monkeypatch, capsys):
    assert main(split(f"{ADAPT} whole.safetensors")) == 0

    def finishes_alike():
        assert main(split(f"{ADAPT} w.safetensors")) == 0
        assert Path("w.safetensors").read_bytes() == Path("whole.safetensors").read_bytes()
        assert not list(Path().glob(".*"))
        return capsys.readouterr().err

    with monkeypatch.context() as patch:
        stop_in_update(patch, 3, KeyboardInterrupt)
        assert main(split(f"{ADAPT} w.safetensors")) == 130
    assert "resuming after update 2 of 3" in finishes_alike()

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # as a kill, it saves nothing
        patch.setattr(driver, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        stop_in_update(patch, 2, SystemExit)
        main(split(f"{ADAPT} w.safetensors"))
    (checkpoint,) = Path(".w.safetensors.checkpoints").iterdir()
    saved = checkpoint.read_bytes()
    assert "resuming after update 1 of 3" in finishes_alike()

    for damaged in (saved[:-100], saved[:-2] + bytes([saved[-2] ^ 1]) + saved[-1:]):
        checkpoint.parent.mkdir()
        checkpoint.write_bytes(damaged)
        with pytest.warns(UserWarning, match="not resuming from .* damaged"):
            finishes_alike()


@pytest.mark.parametrize("optics", ["dual", "down", "padded stack"])
def test_a_camera_alone_can_be_trained_for(optics):
    mask, options = np.load("m.npy"), {"bands": 5}
    if optics == "padded stack":
        mask = np.stack([np.pad(mask, ((0, 0), (2 * k, 8 - 2 * k))) for k in range(5)], -1)
    else:
        options["optics" if optics == "dual" else "direction"] = optics
    record = unprism.train(mask=mask, output="w.safetensors", updates=1, **options)
    assert record["scenes"] == []
    assert record["error_db"][0] < -10


def test_it_trains_on_another_device(monkeypatch):
    options = {"mask": "m.npy", "updates": 1}
    here = unprism.train("a.npy", output="here.safetensors", **options)
    monkeypatch.setattr(driver, "choose_device", lambda _: DEVICE)
    with pretend_device():
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(driver.Bar, "advance", interrupt)
            unprism.train("a.npy", output="there.safetensors", **options)
        there = unprism.train("a.npy", output="there.safetensors", **options)
    assert there["error_db"] == pytest.approx(here["error_db"], abs=0.1)
    both = (weights.read(f"{place}.safetensors").tensors for place in ("here", "there"))
    torch.testing.assert_close(*both, atol=3e-4, rtol=0)


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.npy -o w.pt", "must end in .safetensors"),
        ("a.npy -o theirs.safetensors", "unprism did not write it"),
        ("--start theirs.safetensors -o theirs.safetensors --overwrite", "change an input"),
        ("--start theirs.safetensors", "not weights from `unprism train`"),
        ("a.npy --updates 0", "at least 1"),
        ("a.npy --seed -1", "between 0 and"),
        ("m.npy", "m.npy: training needs 16 pixels a side and 4 bands"),
        ("a.npy --bin 4", "not 8 x 8 x 6"),
        ("a.npy --mask m.npy --bands 8", "a.npy: it has 6 bands, but the camera has 8"),
        ("a.npy --step 1", "give its mask too"),
        ("--mask m.npy", "give --bands"),
        ("--mask m.npy --bands 8 --bin 2", "none were given"),
        ("a.npy --mask m.npy --optics video", "not trained"),
    ],
)
def test_bad_input_is_refused(arguments, cause, capsys):
    Path("theirs.safetensors").write_text("precious")
    assert main(split(f"train -o w.safetensors {arguments}")) == 1
    assert cause in capsys.readouterr().err
    assert {path.name for path in Path().iterdir()} == {"a.npy", "m.npy", "theirs.safetensors"}
    assert Path("theirs.safetensors").read_text() == "precious"
