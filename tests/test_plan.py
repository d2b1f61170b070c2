"""Configs, and the keys that name each run."""

import os
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, plain, scene
from hypothesis import given
from hypothesis import strategies as st

import unprism
from unprism.keys import key, settings_key
from unprism.parameters import describe, flatten, resolve
from unprism.study import rows, solve_job, sources
from unprism.study.config import load_config
from unprism.study.plan import plan

BUILTIN = "datasets: {b: {scenes: builtin}}\n"


def planned(text):
    Path("config.yaml").write_text(text, encoding="utf-8", newline="")
    return plan(load_config(Path("config.yaml")), sources.Digests())


def names(text):
    return [run.name for run in planned(text)]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "config").rglob("*.yaml")), ids=lambda path: path.name
)
def test_shipped_configs_are_valid(path):
    assert load_config(path).methods


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BUILTIN + "method: {}", "unknown key 'method'; did you mean 'methods'"),
        (BUILTIN + "methods: {a: {fit: {roh: 1}}}", "methods.a: fit: unknown key 'roh'"),
        (BUILTIN + "methods: {a: {sweep: {stpes: [1]}}}", "unknown key 'stpes'"),
        (BUILTIN + "noise: {n: {snr: 30, bits: 8}}", "noise.n: give one of"),
        (BUILTIN + "optics: {step: .nan}", "optics: step"),
        (BUILTIN + "optics: {system: prism}", "optics: .*'prism' is not one of"),
        (BUILTIN + "masks: {m: {path: gone.mat}}", "gone.mat: no such file"),
        (BUILTIN + "seeds: [0]\nseeds: [1]", "line 3.*duplicate"),
        (BUILTIN + f"seeds: {list(range(40000))}", "120,000 runs, past the limit"),
        ("datasets: {b: {scenes: data/*.mat}}", "datasets.b: nothing matches"),
        ("datasets: {b: {scens: builtin}}", "datasets.b: unknown key 'scens'"),
        ("", "datasets: name at least one"),
    ],
    ids=lambda text: text[-30:],
)
def test_config_errors_name_the_key(text, message):
    with pytest.raises(unprism.InputError, match=message):
        planned(text)


def test_a_config_as_people_save_it_names_the_same_runs():
    clean = names(BUILTIN + "methods: {a: {preset: fast, eta: 0.001, fit: {rho: 1.0}}}")
    saved = "\ufeffDatasets:\r\n  b: {Scenes: builtin}\r\n"
    saved += "METHODS:\r\n  a: {Preset: Fast, ETA: 1e-3, fit.rho: '1'}\r\n"
    assert names(saved) == clean


def test_a_study_crosses_its_axes_and_shares_snapshots():
    runs = planned(
        BUILTIN
        + "masks: {a: {seed: 0}, b: {seed: 1}}\nnoise: {clean: {}, snr: {snr: 30}}\nseeds: [0, 1]\n"
        "methods: {tv: gap-tv, f: {preset: fast, sweep: {steps: [2, 3], prior.colours: [3, 4]}}}"
    )
    assert len({run.name for run in runs}) == len(runs) == 3 * 2 * 2 * 2 * 5
    assert len({run.shot.name for run in runs}) == 3 * 2 * (1 + 2)
    swept = next(run for run in runs if run.labels["method"] == "f steps=3 prior.colours=4")
    assert (swept.settings.steps, swept.settings.prior.colours) == (3, 4)


NUMBERS = {
    k: v for k, v in flatten(describe(resolve("default"))).items() if type(v) in (int, float) and v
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


def test_keys_follow_contents_not_times(monkeypatch):
    monkeypatch.setattr(sources, "SETTLE_NS", 0)
    config, cube = "datasets: {d: {scenes: a.npy}}", plain(scene(16))
    np.save("a.npy", cube)
    first, status = names(config), os.stat("a.npy")
    with monkeypatch.context() as patch:
        patch.setattr(
            sources, "file_digest", lambda path: pytest.fail("an unchanged file was reread")
        )
        assert names(config) == first
    np.save("a.npy", cube / 2)
    os.utime("a.npy", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert names(config) != first
    np.save("a.npy", cube)
    assert names(config) == first


def test_editing_a_plug_in_changes_the_key():
    config = BUILTIN + "methods: {a: {prior: {name: plugin, function: 'mine.py:denoise'}}}"
    Path("mine.py").write_text("def denoise(cube, sigma): return cube * 0.9")
    first = names(config)
    Path("mine.py").write_text("def denoise(cube, sigma): return cube * 0.8")
    assert not set(names(config)) & set(first)


def test_two_scenes_with_one_name_are_refused():
    np.save("a.npy", plain(scene(16)))
    np.savez("a.npz", plain(scene(16)))
    with pytest.raises(unprism.InputError, match=r"a.npy and a.npz would both be the scene 'a'"):
        planned("datasets: {d: {scenes: 'a.*'}}")


@given(st.text(st.sampled_from("=+-@'\",\n\r\t aé"), max_size=6))
def test_names_stay_text_in_csv(name):
    row = dict.fromkeys(rows.COLUMNS, name) | dict.fromkeys(rows.MEASURES, -1.5) | {"seed": 0}
    text = rows.to_csv([row])
    assert rows.from_csv(text) == [row]
    assert text.split("\n", 1)[1].lstrip('"')[0] not in "=+-@"


def test_each_solve_gets_its_own_gpu():
    (first, held), (second, _) = solve_job.claim_gpu(2), solve_job.claim_gpu(2)
    assert {first, second} == {0, 1}
    held.release()
    assert solve_job.claim_gpu(2)[0] == first
