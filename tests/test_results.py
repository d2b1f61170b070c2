"""The tables, data set and comparison of one finished study with awkward names."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray
from helpers import ROOT, run
from scipy import stats
from studies import QUICK, new_study, table

from unprism.cli import main
from unprism.study.rows import from_csv, to_csv

SCENES = ('=a "b" {c}', "<img src=x onerror=alert(1)> ЖÜ", "plain_1")
METHOD = "</script><b>50% & |more|"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    methods = {METHOD: QUICK, "theirs": {"cubes": "other/{scene}.npy"}}
    folder = new_study(tmp_path_factory.mktemp("study"), SCENES, methods=methods)
    (folder / "other").mkdir()
    for name in SCENES:
        np.save(folder / "other" / f"{name}.npy", np.load(folder / "data" / f"{name}.npy") - 0.01)
    run("snakemake", cwd=folder)
    return folder


def test_table_and_data_set_agree(study):
    scores = xarray.open_zarr(study / "results/scores.zarr")
    assert {"scene", "method", "noise", "seed", "band"} <= set(scores.dims)
    assert {row["scene"] for row in table(study)} == set(SCENES)
    for row in table(study):
        one = scores.sel({"scene": row["scene"], "method": row["method"]}).squeeze()
        assert (
            float(one["psnr"]) == row["psnr"] == pytest.approx(float(one["psnr_per_band"].mean()))
        )
        if row["method"] == "theirs":
            assert row["psnr"] == pytest.approx(40, abs=0.1)


def test_names_stay_text_in_exports(study):
    assert r"\</script\>\<b\>50% \& \|more\|" in (study / "results/table.md").read_text()
    assert r"50\% \& \textbar{}more" in (study / "results/table.tex").read_text()
    assert "\nd,\"'=a" in (study / "results/scenes.csv").read_text()


def edited(study, edit):
    rows = table(study)
    edit(rows)
    shutil.copytree(study / "results", "after")
    Path("after/scenes.csv").write_text(to_csv(rows), encoding="utf-8")
    return ["compare", str(study), "after"]


def test_compare_gives_a_paired_interval_and_gates(study, capsys):
    changes = [-0.5, -0.1, -0.3]

    def worsen(rows):
        for row, change in zip(rows[::2], changes, strict=True):
            row["psnr"] += change

    command = edited(study, worsen)
    assert main([*command, "--fail-below", "-0.4"]) == 0
    low, high = stats.ttest_1samp(changes, 0).confidence_interval()
    assert f"-0.30 (95% CI {low:+.2f} to {high:+.2f})" in capsys.readouterr().out
    assert main([*command, "--fail-below", "-0.2"]) == 1


def test_compare_says_when_scenes_or_measurements_differ(study, capsys):
    def change(rows):
        rows.pop()
        rows[0] |= {"snapshot": "another", "measurement": "another"}
        rows[2]["snapshot"] = "the same values, from newer code"

    assert main([*edited(study, change), "--fail-below", "-1"]) == 1
    output = capsys.readouterr().out
    assert "only in" in output
    assert "different measurements (1 runs)" in output


def with_held_out_errors(factor):
    """Results that 0.2.0 wrote, against a copy in today's format whose capture fits otherwise."""
    old = ROOT / "tests/fixtures/study-0.2.0"
    shutil.copytree(old, "after", dirs_exist_ok=True)
    rows = from_csv((old / "scenes.csv").read_text())
    for row in rows:
        if row["dataset"] == "lab":
            row["held_out_error"] = factor and factor * row["held_out_error"]
    Path("after/scenes.csv").write_text(to_csv(rows), encoding="utf-8")
    return ["compare", str(old), "after", "--fail-below", "-0.1", "--html", "page.html"]


@pytest.mark.parametrize(
    ("factor", "status", "words"),
    [
        (0.5, 0, "a gain of +6.02 dB"),
        (1.01, 0, "a gain of -0.09 dB"),
        (1.02, 1, "held_out_error gained -0.172 dB, under -0.1"),
        (None, 1, "1 runs have a score in"),
    ],
)
def test_the_gate_judges_captures_in_decibels(factor, status, words, capsys):
    assert main(with_held_out_errors(factor)) == status
    assert words in capsys.readouterr().out
