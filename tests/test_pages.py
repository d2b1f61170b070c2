"""The pages of a study, a comparison and loose cubes, in a real browser."""

import json
import re
import shutil
from contextlib import chdir
from pathlib import Path
from statistics import fmean, stdev
from urllib.parse import urlencode

import numpy as np
import pytest
from browser import NARROW, browsing, needs_chromium
from helpers import BRIEF, ROOT, plain, save_capture, scene
from studies import finished, table

import unprism
from unprism.cli import main
from unprism.report import run_viewer
from unprism.study.rows import to_csv

pytestmark = needs_chromium

LINE_SCENE, LINE_COL = "<img src=x onerror=alert(1)> ЖÜ", 37
METHOD = "</script><b>50% & $x$"
LINE_CASE = f"d / {LINE_SCENE} / random / clean / seed 0"
CAUSE = "The cube shows the <b>mask</b>."
CONFIG = {
    "datasets": {
        "d": {"scenes": "data/*.npy", "wavelengths": "450:650:40"},
        "film": {"scenes": "film.npy", "optics": {"system": "video"}},
        "lab": {"snapshots": "y.npy", "mask": "mask.npy"},
    },
    "noise": {"clean": {}, "snr20": {"snr": 20}},
    "seeds": [0, 1],
    "methods": {
        METHOD: {"preset": "gap-tv", "rounds": 10, "steps": 1},
        "theirs": {"cubes": "other/{scene}.npy"},
    },
}


def with_and_without_a_line():
    """A scene with a line one pixel wide, and an estimate that has missed it."""
    background = 0.5 * plain(scene(60, 6, "leaves"))[:44]
    truth = background.copy()
    truth[:, LINE_COL] = [0.1, 0.2, 1.0, 0.3, 0.1, 0.0]
    return truth, background + np.random.default_rng(0).normal(0, 0.005, truth.shape)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two noise levels and seeds, a video and a capture. `theirs` lacks the video, so it fails."""
    folder = tmp_path_factory.mktemp("pages")
    with chdir(folder):
        truth, estimate = with_and_without_a_line()
        small = plain(scene(24, 6))
        for name, cubes in (("data", (truth, small)), ("other", (estimate, 0.97 * small))):
            Path(name).mkdir()
            np.save(f"{name}/{LINE_SCENE}.npy", cubes[0])
            np.save(f"{name}/small.npy", cubes[1])
        np.save("film.npy", plain(scene(24, 4)))
        np.save("other/film.npy", np.zeros((12, 12, 4)))
        save_capture(24, 4)
        finished(json.dumps(CONFIG), may_fail=True)
        (doubted,) = runs(folder, scene="small", noise="snr20", method=METHOD, seed=0)
        scores = Path("results", doubted["scores"], "scores.json")
        verdict = {"verdict": {"doubtful": True, "causes": [CAUSE]}}
        scores.write_text(json.dumps(json.loads(scores.read_text()) | verdict))
        finished(json.dumps(CONFIG), may_fail=True)
    return folder


@pytest.fixture(scope="module")
def visit():
    with browsing() as visit:
        yield visit


@pytest.fixture
def report(study, visit):
    return visit(study / "results/report.html", urlencode({"scene": LINE_CASE}))


def runs(study, **labels):
    return [row for row in table(study) if labels.items() <= row.items()]


def test_a_click_gives_that_very_pixel(report):
    truth, estimate = with_and_without_a_line()
    for row, col in [(20, LINE_COL), (20, LINE_COL + 1), (0, 0), (43, 59)]:
        report.click(row, col)
        assert report.texts("#spectra figcaption") == [f"At row {row}, column {col}"]
        assert report.spectra()["truth"] == pytest.approx(truth[row, col], abs=0.015)
        assert report.spectra()["theirs"] == pytest.approx(estimate[row, col], abs=0.015)


def test_rounding_is_stated_and_far_under_the_error_in_every_pixel(report):
    truth, estimate = with_and_without_a_line()
    bands = "[0, 1, 2, 3, 4, 5].map(band => [...onShow.panels.at(-1).values.band(band)])"
    rounding = plain(np.reshape(report.page.evaluate(bands), (6, 44, 60))) - estimate
    by_pixel, error = (np.sqrt(np.mean(each**2, -1)) for each in (rounding, estimate - truth))
    assert (by_pixel <= error / 4).all()
    stated = re.search(r"theirs (\S+) \((\S+)\)", report.page.inner_text("#packing")).groups()
    measured = np.sqrt(np.mean(rounding**2)), np.abs(rounding).max()
    assert [float(figure) for figure in stated] == pytest.approx(measured, rel=0.06)


def test_bands_are_whole_and_errors_follow_them(report):
    report.page.fill("#band", "2")
    assert report.picture("band").shape == (44, 60, 3)
    assert report.picture("band")[20].argmax(0)[0] == LINE_COL
    assert report.texts(".error h3") == ["Estimate − truth at 530.0 nm"]
    assert report.texts(".error .colour-bar span") == ["−0.1", "0", "0.1"]
    red, _, blue = report.picture("error", 1)[20, LINE_COL]
    assert blue > red  # too dark here
    report.page.fill("#band", "5")
    red, _, blue = report.picture("error", 1)[20, LINE_COL]
    assert red > blue
    report.page.select_option("#error", "rms")
    assert report.picture("error", 1).sum(-1)[20].argmax() == LINE_COL


def test_a_zoomed_picture_still_gives_the_pixel_under_the_pointer(report):
    report.click(20, LINE_COL)
    for _ in range(2):
        report.page.click("#zoom-in")
    assert report.place_of(0, 1)[0] - report.place_of(0, 0)[0] > 4 * 256 / 60
    report.click(22, LINE_COL - 2)
    assert report.texts("#spectra figcaption") == [f"At row 22, column {LINE_COL - 2}"]


def test_the_keyboard_picks_points_and_regions(report):
    report.page.locator(".frame").first.focus()
    for key in ("ArrowDown", "ArrowLeft", "ArrowLeft", "Shift+ArrowRight"):
        report.page.keyboard.press(key)
    report.page.fill("#region", "2:9, 30:40")
    report.page.keyboard.press("Enter")
    captions = ["At row 23, column 38", "Mean of region 1 (2:9,30:40)"]
    assert report.texts("#spectra figcaption") == captions
    expected = with_and_without_a_line()[0][2:9, 30:40].mean((0, 1))
    assert report.spectra(1)["truth"] == pytest.approx(expected, abs=2e-3)


def test_back_and_reload_restore_the_whole_view(report):
    def view():
        menu = report.texts("#scene option:checked")
        return menu, report.texts("figcaption, .layer h3"), report.picture("band").tolist()

    report.page.fill("#band", "1")
    report.click(5, 7)
    first = view()
    report.page.locator("#by-scene a:visible", has_text="small").first.click()
    report.settled()
    second = view()
    assert second[0] == ["d / small / random / clean / seed 0"]
    report.page.go_back()
    report.settled()
    assert view() == first
    report.page.go_forward()
    report.page.reload()
    report.settled()
    assert view() == second


def test_an_edited_address_is_brought_into_range(study, visit):
    tab = visit(study / "results/report.html", "scene=gone&band=99&row=-4&col=x&region=0:999,0:1")
    assert tab.texts("#scene option:checked") == [LINE_CASE]
    assert tab.texts("#band-name, #spectra figcaption") == ["650.0 nm", "At row 0, column 30"]


def test_each_noise_level_has_its_own_means_in_table_and_plot(study, report):
    for index, noise in enumerate(CONFIG["noise"]):
        ours = runs(study, dataset="d", noise=noise, method=METHOD)
        means = {name: fmean(run[name] for run in ours) for name in ("psnr", "sam", "seconds")}
        by_seed = [fmean(run["psnr"] for run in ours if run["seed"] == seed) for seed in (0, 1)]
        rows = report.rows(f"#scores .group:nth-of-type({index + 1})")
        assert rows["method"] == ["PSNR (dB)", "SSIM", "SAM (°)", "Time (s)"]
        cells = rows[f"{METHOD} doubtful" if noise == "snr20" else METHOD]
        assert cells[0] == f"{means['psnr']:.2f} ± {stdev(by_seed):.2f}"
        assert cells[2].startswith(f"{means['sam']:.2f}")
        large = report.traces(".against-time", index)[-1]
        assert large["x"] + large["y"] == pytest.approx([means["seconds"], means["psnr"]])
    # Highest PSNR and SSIM, and lowest SAM. A lone time is the best of nothing.
    assert report.texts("#scores .group:nth-of-type(1) tr:has(.best) th") == ["theirs"]
    assert len(report.texts("#scores .group:nth-of-type(1) .best")) == 3


def test_curves_say_why_they_end_as_they_do(study, report):
    assert f"{METHOD} at round 7 of 10" in report.page.inner_text("#curve-note")
    assert "rejoin the fit" in report.page.inner_text("#curve-note")
    report.page.select_option("#curve", "residual")
    (run,) = runs(study, scene=LINE_SCENE, noise="clean", method=METHOD, seed=0)
    assert report.traces("#convergence")[-1]["y"] == pytest.approx([100 * run["residual"]])
    assert "diamond is the finished cube" in report.page.inner_text("#curve-note")
    assert report.page.text_content("#convergence .ytitle") == "residual (%), log scale"
    assert report.page.locator(".xtitle").first.text_content() == "time (s), log scale"
    assert report.overprinted_labels() == []


def test_names_stay_text(report):
    assert report.page.locator("#spectra .legendtext").all_text_contents() == [
        "truth",
        METHOD,
        "theirs",
    ]
    assert LINE_SCENE in report.rows("#by-scene")
    assert report.page.locator("img, b").count() == 0


def test_failures_and_doubts_come_first(report):
    assert report.texts("#failures summary") == ["4 failed"]
    assert "but the data set makes" in report.page.inner_text("#failures")
    assert report.rows("#scores .group:nth-of-type(3)")["theirs"][0] == "2 of 2 failed"
    assert report.texts("#doubts li") == [f"d / small / random / snr20 / {METHOD} / 0: {CAUSE}"]
    report.choose_scene("d / small / random / snr20 / seed 0")
    assert report.texts("#facts li") == [CAUSE]
    assert report.texts(".tile .doubtful") == ["doubtful"]
    report.choose_scene("d / small / random / snr20 / seed 1")
    assert report.texts("#viewer .doubtful") == []


def test_video_has_frames_and_captures_their_fit(study, report):
    report.choose_scene("film / film / random / clean / seed 0")
    report.page.fill("#band", "3")
    assert report.texts(".layer h3") == ["At frame 3", "Estimate − truth at frame 3"]
    assert np.corrcoef(report.picture("band")[..., 0].ravel(), scene(24, 4)[3].ravel())[0, 1] > 0.99

    report.choose_scene("lab / y / seed 1")
    (run,) = runs(study, dataset="lab", seed=1)
    assert report.texts(".layer h3") == ["False colour", "At band 3", "Snapshot − fit"]
    assert report.texts(".colour figcaption") == [
        f"{METHOD} {run['held_out_error']:.2%} held-out error"
    ]
    assert report.picture("residual").shape == (24, 30, 3)
    assert report.rows("#scores .group:last-child")["method"][0] == "Held-out error (%)"


def test_provenance_is_readable(report):
    report.page.click("#provenance summary")
    card = report.page.locator("#provenance .card", has_text=f"Method {METHOD}").first
    lines = dict(zip(*(card.locator(tag).all_inner_texts() for tag in ("dt", "dd")), strict=True))
    assert (lines["preset"], lines["rounds"]) == ("gap-tv", "10")
    report.page.click("#provenance summary")


def test_printing_keeps_the_pictures(report):
    pdf = report.page.pdf()  # without backgrounds, as browsers print
    sizes = re.findall(rb"/Subtype /Image\s+/Width (\d+)\s+/Height (\d+)", pdf)
    assert sizes.count((b"60", b"44")) >= report.page.locator(".frame").count() == 8


@pytest.fixture(scope="module")
def comparison(study):
    """After: a lower SAM for ours, and a higher one for theirs. Before: one run is as 0.2.0's."""
    with chdir(study):
        rows = table(study)
        shutil.copytree("results", "old")
        (aged,) = runs(study, scene="small", noise="clean", method=METHOD, seed=0)
        Path("old", aged["scores"], "preview.json").write_text('{"result": {}, "truth": null}')
        for row in rows:
            if row["sam"] is not None:
                row["sam"] += 1 if row["method"] == METHOD else -0.5
        Path("old/scenes.csv").write_text(to_csv(rows), encoding="utf-8")
        assert main(["compare", "old", "results", "--metric", "sam", "--html", "c.html"]) == 0
    return study / "c.html"


def test_a_comparison_names_its_sides_and_tells_gains_from_losses(comparison, visit):
    tab = visit(comparison)
    assert tab.texts(".lead dt") == ["before", "after"]
    assert [text.split(",")[0] for text in tab.texts(".lead dd")] == ["old", "results"]
    assert tab.texts("#changes caption")[0].endswith("SAM (°), lower is better")
    rows = tab.rows("#changes .scroll:first-child")
    assert rows[METHOD][-1].startswith("-1.00 better")
    assert rows["theirs"][-1].startswith("+0.50 worse")


def test_before_and_after_stay_side_by_side_at_400_px(comparison, visit):
    tab = visit(comparison)
    for _ in ("wide", "narrow"):
        before, after = (
            tab.page.locator(".band .tile", has_text=f"theirs ({side})").locator(".frame")
            for side in ("before", "after")
        )
        left, right = before.bounding_box(), after.bounding_box()
        assert left["y"] == pytest.approx(right["y"], abs=1)
        assert 0 < right["x"] - left["x"] - left["width"] < 10
        tab.narrow()
    edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    assert max(tab.page.locator(".better, .worse").evaluate_all(edges)) <= NARROW["width"]
    assert tab.overprinted_labels() == []


def test_a_run_from_an_earlier_release_shows_its_picture(comparison, visit):
    tab = visit(comparison, urlencode({"scene": "d / small / random / clean / seed 0"}))
    assert tab.page.locator(".tile img").evaluate("it => it.naturalWidth") == 24
    assert "An earlier release kept only this picture" in tab.texts(".tile:has(img)")[0]
    assert f"{METHOD} (before)" not in tab.spectra()


def test_a_comparison_of_bare_tables_opens(visit):
    old = str(ROOT / "tests/fixtures/study-0.2.0")
    assert main(["compare", old, old, "--html", "bare.html"]) == 0
    tab = visit("bare.html")
    assert "have no pictures" in tab.texts(".note")[0]
    tab.page.select_option("#measure", "seconds")
    assert all(text.endswith("Time (s)") for text in tab.texts("[data-measure] caption:visible"))


def test_a_full_page_says_what_it_left_out(study, monkeypatch):
    monkeypatch.setattr(run_viewer, "MOST_BYTES", 1)
    shown = run_viewer.run_viewer(
        table(study), lambda row, name: (study / "results" / row["scores"] / name).read_bytes()
    )
    assert [case["name"] for case in shown.viewer.cases] == [LINE_CASE]
    assert shown.notes[0].startswith("13 of 14 snapshots have no pictures")


@pytest.fixture(scope="module")
def loose(tmp_path_factory):
    """A result with error bars and a verdict, and a page of it and of cubes from elsewhere."""
    folder = tmp_path_factory.mktemp("view")
    snapshot = unprism.simulate("builtin:spheres", crop=(100, 100, 32, 40), resample="450:650:50")
    result = unprism.reconstruct(snapshot, preset="gap-tv", parameters=BRIEF)
    result["x_std"] = 0.01 + 0.1 * abs(result["x"])
    result.attrs["verdict"] = {"doubtful": True, "causes": [CAUSE]}
    result.attrs["bench"] = {"tilt_deg": 0.25, "bow": 0.0125}
    counts = 4000 * plain(scene(24, 5))
    counts[3, 4], counts[5, 6, 2], counts[20, 20] = np.nan, np.inf, 1e7
    names = ["result", "counts", "more counts", "black"]
    cubes = result, counts, 0.8 * counts, np.zeros((24, 24, 5))
    unprism.view(*cubes, output=folder / "view.html", names=names)
    return folder / "view.html", result, counts


def test_a_drawn_region_agrees_with_the_spectrum_command(loose, visit):
    page, result, _ = loose
    tab = visit(page)
    tab.drag((19, 30), (4, 10))
    assert tab.texts("#regions code") == ["--region 4:20,10:31"]
    expected = unprism.spectrum(result, "4:20,10:31").squeeze()
    low, high, mean = (np.array(trace["y"]) for trace in tab.traces("#spectra .chart")[-3:])
    assert mean == pytest.approx(expected["mean"].values, abs=1e-3)
    assert (high - low) / 2 == pytest.approx(1.645 * expected["std"].values, rel=0.01)
    tab.page.click("#regions button")
    assert list(tab.spectra()) == ["row 16, column 20"]


def test_view_shows_the_verdict_the_fit_and_what_calibration_found(loose, visit):
    page, result, _ = loose
    tab = visit(page)
    assert tab.texts("#doubts li") == [f"result: {CAUSE}"]
    facts = dict(zip(tab.texts("#facts dt"), tab.texts("#facts dd"), strict=True))
    assert (facts["Tilt (°)"], facts["Bow"], facts["Scale"]) == ("0.25", "0.0125", "1")
    assert facts["Residual"] == f"{result.attrs['fit']['residual']:.2%}"
    assert tab.texts(".layer h3")[2:] == ["Standard deviation at 550.0 nm", "Snapshot − fit"]
    assert len(tab.traces("#convergence")[0]["y"]) == BRIEF["rounds"]


def test_view_takes_raw_counts_with_gaps_and_glints(loose, visit):
    page, _, counts = loose
    tab = visit(page, "scene=counts,+more+counts&row=3&col=4&region=2:7,3:8")
    assert tab.texts("#scene option") == ["result", "counts, more counts", "black"]
    assert np.isnan(tab.spectra()["counts"]).all()
    expected = np.ma.masked_invalid(counts[2:7, 3:8]).mean((0, 1)).data
    assert tab.spectra(1)["counts"] == pytest.approx(expected, rel=0.01)
    tab.click(20, 20)
    assert tab.spectra()["more counts"] == pytest.approx(8e6, rel=0.01)
    tab.choose_scene("black")
    assert not tab.picture("band").any()
