"""Configs, and the keys that name each run."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import ROOT, plain, scene
from hypothesis import given
from hypothesis import strategies as st
from studies import planned

import unprism
from unprism.io.text import format_yaml, parse_yaml
from unprism.parameters import resolve
from unprism.study import rows, sources
from unprism.study.config import load_config

BUILTIN = "datasets: {b: {scenes: builtin}}\n"
EXPLODING = "k0: &k0 [x]\n" + "".join(
    f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(20)
)
EXPLODING_MERGES = "k0: &k0 {x: 1}\n" + "".join(
    f"k{n + 1}: &k{n + 1} {{<<: [{f'*k{n}, ' * 9}]}}\n" for n in range(20)
)
DEEP_ALIASES = "k0: &k0 []\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}]\n" for n in range(100))


def names(text):
    return [run.name for run in planned(text)]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "config").rglob("*.yaml")), ids=lambda path: path.name
)
def test_shipped_configs_are_valid(path):
    methods = load_config(path).config.methods
    settings = {resolve(method.preset, method.changes) for method in methods.values()}
    assert len(settings) == len(methods) > 1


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
        (
            BUILTIN + f"seeds: {list(range(200))}\nmasks: {dict.fromkeys(range(200), 'm.mat')}",
            "120,000 runs",
        ),
        ("datasets: {b: {scenes: data/*.mat}}", "datasets.b: nothing matches"),
        ("datasets: {b: {scens: builtin}}", "datasets.b: unknown key 'scens'"),
        ("", "datasets: name at least one"),
        (
            BUILTIN + "Methods: {a: fast}\nmethods: {b: fast}",
            "'Methods' and 'methods' are the same",
        ),
        ("datasets: {b: {scenes: builtin, Size: 32, size: 64}}", "datasets.b: 'Size' and 'size'"),
        (
            BUILTIN + "methods: {a: {fit.rho: 1, fit: {RHO: 2}}}",
            "methods.a: 'fit.rho' and 'fit.RHO'",
        ),
        (BUILTIN + "methods: {a: {prior: tv, prior.name: tiles}}", "'prior' and 'prior.name'"),
        (BUILTIN + "methods: {1: fast, '1': gap-tv}", "methods: 1 and '1' are the same"),
        (BUILTIN + "methods: {a: {sweep: {steps: [2]}}, a steps=2: fast}", "two are named"),
        (BUILTIN + "methods: {a: {seed: 1}}", "methods.a: list seeds under"),
        (BUILTIN + "methods: {a: {cubes: x.mat}}", "methods.a: cubes must contain"),
        (BUILTIN + "methods: {a: {cubes: '{scene}', band_axis: z}}", "methods.a.band_axis: .*'z'"),
        (BUILTIN + "threads: 0", "threads: it must be auto or at least 1"),
        ("datasets: {b: {scenes: builtin, size: 4}}", "datasets.b.size: .* 16, not 4"),
        ("datasets: {b: {scenes: builtin, dark: d.tif}}", "dark does not apply to scenes"),
        ("methods: &m {a: *m}", "line 1: an alias refers to the value that holds it"),
        (EXPLODING, "its aliases expand past the limit"),
        (EXPLODING_MERGES, "its aliases expand past the limit"),
        (DEEP_ALIASES, "nested past the limit"),
        ("seeds: " + "[" * 5000 + "]" * 5000, "nested past the limit"),
        (BUILTIN + "methods: {a: {? " + "x." * 5000 + "x : 1}}", "nested past the limit"),
        ("seeds: 2024-13-01", "not valid YAML: month"),
    ],
    ids=lambda text: text[-30:],
)
def test_config_errors_name_the_key(text, message):
    with pytest.raises(unprism.InputError, match=message):
        planned(text)


def test_a_config_as_people_save_it_names_the_same_runs():
    clean = names(BUILTIN + "methods: {a: {preset: default, eta: 0.001, fit: {rho: 1.0}}}")
    saved = "\ufeffDatasets:\r\n  b: {Scenes: builtin}\r\n"
    saved += "METHODS:\r\n  a: {Preset: Default, ETA: 1e-3, fit.rho: '1'}\r\n"
    assert names(saved) == clean


def test_a_study_crosses_its_axes_and_shares_snapshots():
    runs = planned(
        BUILTIN
        + "masks: {a: {seed: 0}, b: {seed: 1}}\nnoise: {clean: {}, snr: {snr: 30}}\nseeds: [0, 1]\n"
        "methods: {tv: gap-tv, f: {preset: fast, sweep: {steps: [2, 3], prior.colours: [3, 4]}}}"
    )
    assert len({run.name for run in runs}) == len(runs) == 3 * 2 * 2 * 2 * 5
    assert len({run.snapshot.name for run in runs}) == 3 * 2 * (1 + 2)
    swept = next(run for run in runs if run.labels["method"] == "f steps=3 prior.colours=4")
    assert (swept.solve.settings.steps, swept.solve.settings.prior.colours) == (3, 4)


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
    row = dict.fromkeys(rows.COLUMNS, name) | dict.fromkeys(rows.MEASURES, -1.5)
    row |= {"seed": 0, "trained_on": True}
    text = rows.to_csv([row])
    assert rows.from_csv(text) == [row]
    assert text.split("\n", 1)[1].lstrip('"')[0] not in "=+-@"


def test_aliases_share_settings():
    shared = "methods: {a: &quick {preset: fast, rounds: 2}, b: {<<: *quick, rounds: 3}}"
    spelt = "methods: {a: {preset: fast, rounds: 2}, b: {preset: fast, rounds: 3}}"
    assert names(BUILTIN + shared) == names(BUILTIN + spelt)


WORDS = st.text(st.sampled_from("ab01e.:-?#&*!|>'\"{}[], \t\n\x85é😀"), max_size=8)


@given(st.dictionaries(WORDS, st.lists(WORDS | st.floats(allow_nan=False) | st.none(), max_size=3)))
def test_the_copy_of_a_config_reads_the_same(data):
    assert list(parse_yaml(format_yaml(data)).items()) == list(data.items())


def scenes_in(text):
    return [run.labels["scene"] for run in planned(text)]


def test_a_folder_of_scenes_includes_its_tiff_cubes():
    cube = scene(16, 6).numpy()
    Path("scenes/bands").mkdir(parents=True)
    tifffile.imwrite("scenes/a.tif", cube)
    tifffile.imwrite("scenes/b.TIFF", cube)
    tifffile.imwrite("scenes/preview.tif", cube[0])
    Path("scenes/cut.tif").write_bytes(b"II*")
    np.save("scenes/c.npy", plain(cube))
    for index, band in enumerate(cube):
        tifffile.imwrite(f"scenes/bands/{index}.tif", band)
    assert scenes_in("datasets: {d: {scenes: scenes}}") == ["a", "b", "bands", "c", "cut"]
    assert scenes_in("datasets: {d: {scenes: scenes/bands}}") == ["bands"]
    assert scenes_in("datasets: {d: {snapshots: scenes/bands}}") == list("012345")


@pytest.mark.parametrize("suffix", [".zarr", ".npy"])
def test_a_stored_video_gets_the_video_presets(suffix):
    Path("data").mkdir()
    unprism.simulate(plain(scene(16, 4)), optics="video", output=f"data/film{suffix}")
    unprism.simulate(plain(scene(16, 4)), output=f"data/still{suffix}")
    film, still = planned("datasets: {d: {snapshots: 'data/*'}}\nmethods: {m: fast}")
    assert film.solve.settings == resolve("fast", video=True) != resolve("fast")
    assert still.solve.settings == resolve("fast")


PRIOR = """
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

@dataclass(frozen=True)
class Mine:
    gains: list[float] = field(default_factory=list)
    table: dict[str, float] = field(default_factory=dict)
    weights: Path | None = None
    model: Any = field(default_factory=object)

    def denoiser(self, estimate, strength, basis, random):
        return lambda noisy, guide: noisy
"""


def test_two_methods_never_share_a_cube():
    Path("mine.py").write_text(PRIOR)
    Path("a.bin").write_text("one")
    Path("b.bin").write_text("two")
    fields = ["gains: [1]", "gains: [2]", "table: {x: 1}", "table: {x: 2}"]
    fields += ["weights: a.bin", "weights: b.bin", "model: 2020-01-01", "model: 2020-01-02"]
    methods = "".join(
        f"  m{k}: {{prior: {{name: 'mine.py:Mine', {f}}}}}\n" for k, f in enumerate(fields)
    )
    config = f"datasets: {{b: {{scenes: 'builtin:chart'}}}}\nmethods:\n{methods}"
    first = names(config)
    assert len(set(first)) == len(fields)

    Path("a.bin").write_text("retrained")
    changed = [f for f, old, new in zip(fields, first, names(config), strict=True) if old != new]
    assert changed == ["weights: a.bin"]
