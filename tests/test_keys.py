"""Keys change with all that decides a result, and with little else."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from helpers import plain, save_capture, scene
from hypothesis import given
from hypothesis import strategies as st
from studies import planned

from unprism.keys import Fingerprint, code, key, settings_key
from unprism.parameters import describe, flatten, resolve
from unprism.study.jobs import jobs_of
from unprism.study.plan import STEP_MODULES
from unprism.study.sources import Digests

NUMBERS = {
    name: value
    for name, value in flatten(describe(resolve("default"))).items()
    if type(value) in (int, float) and value
}


@pytest.mark.parametrize("name", NUMBERS)
def test_every_parameter_is_in_the_key(name):
    value = NUMBERS[name]
    changed = resolve("default", {name: value + 1 if isinstance(value, int) else value * 0.99})
    assert settings_key(changed) != settings_key(resolve("default"))


@given(st.dictionaries(st.text(max_size=3), st.integers(-(2**32), 2**32), min_size=1, max_size=4))
def test_keys_ignore_order_and_spelling_but_not_values(values):
    assert key(values) == key({name: float(value) for name, value in reversed(values.items())})
    assert key(values) != key({name: value + 1 for name, value in values.items()})


def test_keys_tell_close_values_apart():
    assert len({key(value) for value in (2, "2", "2.0", 2**53, 2**53 + 1, True, 1)}) == 7


@dataclass(frozen=True)
class Holder:
    value: object


def test_settings_of_any_shape_get_a_key_or_none():
    values = [[1], [2], {"a": 1}, {"a": 2}, {1, 5}, np.zeros(2), np.ones(2), Holder(3)]
    keys = {settings_key(Holder(value)) for value in values}
    assert len(keys) == len(values)
    assert None not in keys
    assert settings_key(Holder(lambda cube, sigma: cube)) is None


@pytest.mark.parametrize("value", ["model/w.bin", Path("model/w.bin"), "model", ("model/w.bin",)])
def test_a_file_that_a_field_names_is_hashed(value):
    Path("model").mkdir()
    Path("model/w.bin").write_text("one")
    first = settings_key(Holder(value))
    Path("model/w.bin").write_text("two")
    assert settings_key(Holder(value)) != first
    Path("model/w.bin").write_text("one")
    assert settings_key(Holder(value)) == first


PLUG_IN = {
    "mine.py": "import numpy\ndef denoise(cube, sigma):\n    from lab.net import run\n",
    "lab/__init__.py": 'import spare\nEXAMPLE = """\ndef f(): ...\n"""\n',
    "lab/net.py": "try:\n    from . import layers\nexcept ImportError:\n    pass\n",
    "lab/layers.py": "",
    "lab/weights/w.safetensors": "",
    "spare.py": "",
    "lab/plots.py": "",
    "lab/web/__init__.py": "",
    "lab/web/page.css": "",
    "notes.txt": "",
}


def test_a_plug_in_s_key_covers_what_it_imports_and_their_data():
    for name, text in PLUG_IN.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    covered = []
    for name, text in PLUG_IN.items():
        before = settings_key(Holder("mine.py:denoise"))
        Path(name).write_text(text + "# edited\n")
        if settings_key(Holder("mine.py:denoise")) != before:
            covered.append(name)
    assert covered == list(PLUG_IN)[:6]


@pytest.mark.parametrize(
    ("edited", "steps"),
    [
        ("parameters.py", {"simulate", "solve", "evaluate"}),
        ("priors/new.safetensors", {"simulate", "solve", "evaluate"}),
        ("study/steps/snapshots.py", {"simulate"}),
        ("study/steps/solving.py", {"solve"}),
        ("report/pictures.py", {"evaluate"}),
        ("report/page.py", set()),
        ("report/templates/page.css", set()),
        ("study/summary.py", set()),
        ("study/template/Snakefile.orig", set()),
        ("cli/__init__.py", set()),
    ],
)
def test_an_edit_changes_the_keys_of_the_steps_that_use_it(edited, steps, tmp_path, monkeypatch):
    before = {step: code.code_key(module) for step, module in STEP_MODULES.items()}
    copy = tmp_path / "unprism"
    shutil.copytree(code.PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    with (copy / edited).open("a") as file:
        file.write("# edited\n")
    monkeypatch.setattr(code, "PACKAGE", copy)
    after = {step: code.code_key.__wrapped__(module) for step, module in STEP_MODULES.items()}
    assert {step for step in before if before[step] != after[step]} == steps


def files_called(work):
    files = set()
    sys.setprofile(lambda frame, event, _: files.add(frame.f_code.co_filename))
    try:
        work()
    finally:
        sys.setprofile(None)
    return {Path(file) for file in files if Path(file).is_relative_to(code.PACKAGE)}


def test_no_step_calls_code_outside_its_key():
    """Catches a module that is loaded by name, to which no import leads."""
    np.save("a.npy", plain(scene(16, 4)))
    save_capture(32, 4)
    runs = planned(
        "datasets: {a: {scenes: a.npy}, b: {snapshots: y.npy, mask: mask.npy}}\n"
        "methods: {m: {preset: default, rounds: 2, steps: 1, fit.steps: 1}}"
    )
    steps = {"import_snapshot": "simulate", "init_dip": "solve"}
    for job in (job for run in runs for job in jobs_of(run)):
        # A step's key includes the keys of the steps before it.
        order = list(STEP_MODULES)
        earlier = order[: order.index(steps.get(job.rule, job.rule)) + 1]
        modules = [STEP_MODULES[step] for step in earlier] + ["unprism.optics.systems.cassi"]
        modules += Fingerprint(job.run.solve.settings).modules
        covered = {file for name in modules for file in code.code_files(code.module_file(name))}
        called = files_called(lambda job=job: job.perform(Digests(), "cpu"))
        assert {file.name for file in called - covered} == {"jobs.py"}, job.rule
