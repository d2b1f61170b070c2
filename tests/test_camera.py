"""The camera file, from frames that independent code drew and from snapshots."""

import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tifffile
import xarray
from helpers import ROOT, plain, psnr, scene, shoot
from lab_camera import LabCamera

import unprism
from unprism.api.camera.file import read_camera
from unprism.api.capture import capture
from unprism.api.geometry import GeometryRequest
from unprism.api.lit_area import Crop
from unprism.cli import main
from unprism.io.read import read
from unprism.io.stores import read_store
from unprism.optics import random_mask
from unprism.study.config import load_config
from unprism.study.plan import plan
from unprism.study.sources import Digests
from unprism.study.steps.snapshots import make_snapshot

LAB, LINES = LabCamera(), [450, 490, 540, 590, 650]
pytestmark = pytest.mark.filterwarnings("ignore:.*reflectance is unreliable")
LIVE = {"preset": "live", "progress": False}
BRIEF = LIVE | {"parameters": {"steps": 4}}


def red_half(wavelength):
    """Grey in the upper half of the view, and red in the lower."""
    rows = np.arange(LAB.sensor[0])[:, None]
    return np.where(rows < LAB.corner[0] + LAB.size / 2, 0.5, 0.1 + 0.7 * (wavelength - 450) / 200)


@cache
def recorded():
    frames = [LAB.frame(wavelength) for wavelength in LINES]
    return frames, LAB.dark(), LAB.snapshot(lambda _: 1.0, seed=1), LAB.snapshot(red_half)


@cache
def white_camera():
    frames, dark, white, _ = recorded()
    return unprism.calibrate(frames, lines=LINES, dark=dark, white=white)


@pytest.mark.parametrize(
    ("direction", "rotation"), [("right", 1), ("left", -2), ("down", 0), ("up", 3)]
)
def test_frames_give_each_bands_place_wavelength_and_blur(direction, rotation):
    lab = replace(LAB, direction=direction, rotation=rotation)
    frames = [lab.frame(wavelength) for wavelength in LINES[::-1]]
    camera = read_camera(unprism.calibrate(frames, lines=LINES[::-1], dark=lab.dark()))
    assert camera.geometry.direction == direction
    record, axis = camera.record, camera.geometry.axis
    down, right = lab.move(camera.wavelengths)
    sign = 1 if direction in ("right", "down") else -1
    assert np.ptp(sign * np.array(record.offsets) - right) < 0.05
    assert np.ptp(np.array(record.lateral) - down) < 0.05
    blur = lab.blur * (1 + 0.5 * ((camera.wavelengths - 550) / 100) ** 2)
    np.testing.assert_allclose(record.blur, blur, atol=0.12)
    assert abs(camera.wavelengths[0] - 450) < 10 and abs(camera.wavelengths[-1] - 650) < 20
    assert 0 <= camera.mask.shape[axis] - lab.size <= 5
    for frame in frames:
        light = frame - lab.dark().mean(-1)
        assert camera.crop.of(light).sum() > 0.95 * light.sum()


def test_the_commands_turn_a_raw_picture_into_reflectance(capsys):
    frames, dark, white, raw = recorded()
    names = [f"laser_{wavelength}nm.tif" for wavelength in LINES]
    for name, picture in zip([*names, "white.tif", "raw.tif"], [*frames, white, raw], strict=True):
        tifffile.imwrite(name, picture)
    np.save("dark.npy", dark)
    given = ["--dark", "dark.npy", "--white", "white.tif"]
    assert main(["calibrate", *names, *given, "-o", "camera.zarr"]) == 0
    solve = ["reconstruct", "raw.tif", "--camera", "camera.zarr", "--preset", "live"]
    assert main([*solve, "-o", "x.zarr"]) == 0
    printed = capsys.readouterr().out
    assert float(printed.partition("tilted by ")[2].split()[0]) == pytest.approx(1, abs=0.05)
    assert "units: reflectance" in printed
    assert "camera.check.png" in printed
    cube = xarray.open_zarr("x.zarr")
    assert not cube.attrs["bench"]
    response = np.array(cube.attrs["camera"]["response"])
    # The lamp is a third brighter at the top than at the bottom, and the corners are vignetted.
    for rows, top in (slice(4, 24), 0), (slice(42, 62), -1):
        truth = [red_half(wavelength)[top, 0] for wavelength in cube["wavelength"].values]
        error = cube["x"].values[:, rows, 4:-4].mean((1, 2)) - truth
        assert np.abs(error[response > 0.1 * response.max()]).max() < 0.06


def test_a_flat_scene_does_not_make_slight_errors_of_the_model_look_large():
    white = unprism.reconstruct(recorded()[2], camera=white_camera(), **LIVE)
    assert not white.attrs["verdict"]["doubtful"]


def test_stored_cameras_of_every_format_still_solve():
    stored = list(ROOT.glob("tests/fixtures/format-*/camera.zarr"))
    assert stored
    grey = LabCamera(size=32, spread=10).snapshot(lambda _: 0.5)
    for camera in stored:
        x = unprism.reconstruct(grey, camera=camera, **BRIEF)["x"]
        assert np.median(x) == pytest.approx(0.5, abs=0.03)


def test_given_wavelengths_place_the_bands():
    camera = read_camera(unprism.calibrate(recorded()[0], lines=LINES, wavelengths="450:650:20"))
    assert camera.wavelengths.tolist() == list(range(450, 651, 20))
    assert np.ptp(np.array(camera.record.offsets) - LAB.move(camera.wavelengths)[1]) < 0.05


def test_a_mask_that_overfills_the_sensor_leaves_out_light_from_beyond_it():
    frames = [frame[14:68, 38:76] for frame in recorded()[0][1:4]]
    camera = read_camera(unprism.calibrate(frames, lines=LINES[1:4]))
    assert camera.mask.shape == (1, 54, 38)
    assert camera.crop.width == 38 - np.ptp(camera.record.offsets)
    assert max(camera.record.offsets) == 0
    assert camera.unusable[[0, -1]].all() and not camera.unusable[1:-1].any()


def test_bad_frames_are_refused_with_their_cause():
    frames, dark, _, raw = recorded()
    for pictures, options, cause in [
        (frames, {}, "wavelength is unknown"),
        (frames, {"lines": LINES[:3]}, "3 lines for 5 frames"),
        (frames[:1], {"lines": [450]}, "two or more"),
        (frames, {"lines": [450, 540, 490, 590, 650]}, "against the dispersion"),
        ([frames[0]] * 2, {"lines": [450, 650]}, "same place"),
        ([frames[0], frames[1][::-1]], {"lines": [450, 490]}, "same mask"),
        ([frames[0], dark[..., 0]], {"lines": [450, 490]}, "mask"),
        (frames, {"lines": LINES, "dark": dark[1:]}, "the dark: it is"),
        (frames, {"lines": LINES, "span": "300,700"}, "cannot place bands"),
        (frames, {"lines": LINES, "white": raw[::-1], "dark": dark}, "white target"),
        (frames, {"lines": LINES, "direction": "up"}, "only when calibrating from snapshots"),
    ]:
        with pytest.raises(unprism.InputError, match=cause):
            unprism.calibrate(pictures, **options)


def test_a_camera_refuses_what_does_not_belong_to_it():
    camera, raw = white_camera(), recorded()[3]
    unprism.simulate("builtin:chart", output="y.zarr", bin=8)
    for snapshot, options, cause in [
        (raw[1:], {"camera": camera}, "calibrated on pictures of 84 x 116"),
        (raw, {"camera": camera, "step": 2}, "leave out"),
        (raw, {"camera": "y.zarr"}, r"y\.zarr: this is no camera file"),
        (raw, {"camera": "absent.zarr"}, r"absent\.zarr: no such file"),
        (raw[::-1], {"camera": camera}, "mask"),
    ]:
        with pytest.raises(unprism.InputError, match=cause):
            unprism.reconstruct(snapshot, **options, **BRIEF)


@pytest.mark.parametrize("errors", [{"true_step": 1.95}, {"spare": (4, 0)}], ids=str)
def test_snapshots_alone_give_a_camera_for_other_scenes(errors):
    mask, truth = random_mask((96, 96)).numpy(), scene(96, 16, "spheres")
    truth = truth / truth.max()
    scenes = scene(96, 16, "chart"), scene(96, 16, "leaves"), truth
    *known, new = (unprism.simulate(plain(x), mask, snr=40, **errors)["y"].values for x in scenes)
    camera = unprism.calibrate(known, mask=mask, **LIVE)
    found = camera.attrs["camera"]["bench"]
    assert found.get("step_px", 2) == pytest.approx(errors.get("true_step", 2), abs=0.01)
    x = unprism.reconstruct(new, camera=camera, **LIVE)["x"].values
    ideal = unprism.simulate(plain(truth), mask, snr=40)["y"].values
    best = unprism.reconstruct(ideal, mask, **LIVE)["x"].values
    assert len(x) == 16 + errors.get("spare", (0, 0))[0] // 2
    assert psnr(x[-16:], truth) > psnr(best, truth) - 2.5


def test_a_camera_allows_for_the_rim_of_its_moved_mask_and_follows_a_later_move():
    mask, truth = random_mask((48, 48)).numpy(), scene(48, 6, "spheres")
    first, later = (np.roll(mask, move, (0, 1)) for move in ((2, 0), (2, 1)))
    camera = unprism.calibrate(shoot(scene(48, 6, "chart"), first), mask=mask, **LIVE)

    def quality(moved, **options):
        cube = unprism.reconstruct(shoot(truth, moved), camera=camera, **LIVE, **options)
        return psnr(cube["x"].values, truth)

    assert quality(later) > quality(later, parameters={"calibration.align": False}) + 3
    with_rim = quality(first)
    camera.attrs["camera"]["alignment"] = {}
    assert with_rim > quality(first) + 0.5


def test_a_camera_keeps_a_fixed_pattern_out_of_the_cube():
    def stripes(cube):
        rows = cube["x"].values.mean((0, 2))
        return abs(rows[::2].mean() / rows[1::2].mean() - 1)

    camera, raw = white_camera().copy(deep=True), recorded()[2]
    raw = raw * (1 + 0.1 * (-1) ** np.arange(len(raw))[:, None])
    seeks, does_not = ({"rounds": 5, "steps": 8, "calibration.bench": on} for on in (True, False))
    unaware = unprism.reconstruct(raw, camera=camera, parameters=does_not, **LIVE)
    found = unprism.reconstruct(raw, camera=camera, parameters=seeks, **LIVE)
    camera.attrs["camera"]["bench"]["fixed_pattern"] = found.bench["fixed_pattern"]
    told = unprism.reconstruct(raw, camera=camera, parameters=does_not, **LIVE)
    assert max(stripes(found), stripes(told)) < stripes(unaware) / 2


def test_pooling_outvotes_and_names_a_snapshot_of_another_camera():
    mask = random_mask((96, 96)).numpy()
    snapshots = [
        unprism.simulate(plain(scene(96, 16, name)), mask, snr=40, tilt=tilt)["y"].values
        for name, tilt in (("chart", 1), ("spheres", -1), ("leaves", 1))
    ]
    with pytest.warns(UserWarning, match="snapshot 2 puts a band"):
        camera = unprism.calibrate(snapshots, "camera.zarr", mask=mask, **LIVE)
    assert camera.attrs["camera"]["bench"]["tilt_deg"] == pytest.approx(1, abs=0.15)
    assert read_camera("camera.zarr").record == read_camera(camera).record


@pytest.mark.parametrize("turned", [False, True])
def test_a_photograph_as_large_as_the_snapshot_is_cropped_with_it(turned):
    mask = random_mask((64, 64)).numpy()
    y = shoot(scene(64, 10), mask)
    full_y, full_mask = np.pad(y, ((5, 9), (7, 11))), np.pad(mask, ((5, 9), (17, 19)))
    noise = np.random.default_rng(0).normal(0, 0.005, full_y.shape)
    pictures = full_y + 0.5 + noise, full_mask + 0.1 + noise, np.full(full_y.shape, 0.5)
    raw, photograph, dark = (read(each.T if turned else each, "dark") for each in pictures)
    snapshot = capture(raw, photograph, GeometryRequest(), dark)
    assert snapshot.attrs["geometry"]["direction"] == ("down" if turned else "right")
    np.testing.assert_allclose(snapshot["y"].fillna(0), y.T if turned else y, atol=0.03)
    np.testing.assert_allclose(snapshot["mask"], mask.T if turned else mask, atol=0.03)


def test_a_soft_full_frame_is_cropped_to_its_light():
    frames, dark, _, raw = recorded()
    crop = capture(read(raw), read(frames[2]), GeometryRequest(), read(dark)).attrs["crop"]
    light = raw - dark.mean(-1)
    assert Crop(**crop).of(light).sum() > 0.99 * light.sum()
    assert crop["width"] <= white_camera().attrs["crop"]["width"] + 4


def test_a_study_imports_through_the_camera_and_keys_by_it(tmp_path):
    frames, dark, white, raw = recorded()
    np.save("raw.npy", raw)
    config = tmp_path / "config.yaml"
    config.write_text("datasets: {lab: {snapshots: raw.npy, camera: camera.zarr}}")
    white_camera().to_zarr("camera.zarr", zarr_format=2)
    (run,) = plan(load_config(config), Digests())
    make_snapshot(run.snapshot, Digests())
    assert read_store(run.snapshot.path).attrs["camera"] == white_camera().attrs["camera"]
    direct = unprism.reconstruct(raw, camera="camera.zarr", **BRIEF)["x"]
    np.testing.assert_allclose(
        unprism.reconstruct(run.snapshot.path, **BRIEF)["x"], direct, atol=0.02
    )

    shutil.rmtree("camera.zarr")
    other = unprism.calibrate(frames, lines=LINES, dark=dark, white=white, step=1.5)
    other.to_zarr("camera.zarr", zarr_format=2)
    assert plan(load_config(config), Digests())[0].name != run.name


def test_error_bars_are_reflectances_where_the_cube_is():
    white, raw = white_camera(), recorded()[3]
    plain = white.copy(deep=True)
    plain.attrs["camera"] |= {"response": None, "flat_field": None}
    brief = {"preset": "live", "parameters": {"steps": 3}, "uncertainty": True}
    relative, counts = (unprism.reconstruct(raw, camera=each, **brief) for each in (white, plain))
    assert counts["x"].mean() > 10 * relative["x"].mean()
    np.testing.assert_allclose(
        relative["x_std"] * counts["x"], counts["x_std"] * relative["x"], rtol=1e-4
    )
