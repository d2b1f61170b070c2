"""More shots and a side camera, on pictures that NumPy, SciPy and Pillow made."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray
from helpers import ROOT, plain, psnr, scene, shoot
from lab_camera import LabCamera
from PIL import Image
from pretend_device import pretend_device
from scipy import ndimage
from studies import finished, table

import unprism
from unprism.api.capture import measurements
from unprism.calibration import side_fit, side_refinement
from unprism.calibration.side_camera import CalibratedSide, SideCalibration, SideView
from unprism.cli import main
from unprism.io.checkpoints import read_state
from unprism.io.stores import read_store
from unprism.optics import Operator
from unprism.optics.resampling import Placement
from unprism.parameters import resolve
from unprism.priors.basis import Basis
from unprism.solvers import Solver
from unprism.solvers.data_step import Shot, SideDataStep
from unprism.solvers.joint_step import JointDataStep
from unprism.solvers.side_term import SideTerm

SIZE, BANDS = 64, 8
X = scene(SIZE, BANDS, "leaves")
NM = np.linspace(450, 650, BANDS)
MASKS = (np.random.default_rng(0).random((3, SIZE, SIZE)) < 0.5).astype(np.float32)
Y = [shoot(X, mask) for mask in MASKS]
CURVES = np.exp(-0.5 * ((NM[:, None] - [610, 540, 465]) / 35) ** 2)
LIGHT = plain(X) @ CURVES
QUICK = {"preset": "fast", "parameters": {"rounds": 4, "steps": 9}, "progress": False}
OPTIONS = "--preset fast --set rounds=4 --set steps=9"
FIXTURES = ROOT / "tests/fixtures/format-2"


def solved(**views):
    return unprism.reconstruct(Y[0], MASKS[0], **QUICK, **views)


@cache
def one_shot():
    return psnr(solved()["x"], X)


def photo(light=LIGHT, zoom=1.5, degrees=1.5, shift=(2.0, -3.0)):
    """Wider than the scene, darker in its corners, with 1% clipped, at 8 bits with a gamma."""
    wider = np.pad(light, ((6, 6), (6, 6), (0, 0)), "reflect")
    moved = ndimage.shift(ndimage.rotate(wider, degrees, reshape=False), (*shift, 0))
    large = ndimage.zoom(moved, (zoom, zoom, 1), grid_mode=True, mode="reflect")
    down, right = (np.linspace(-1, 1, size) for size in large.shape[:2])
    large *= 1 - 0.1 * (down[:, None] ** 2 + right**2)[..., None]
    return np.rint(255 * (large / np.quantile(large, 0.99)).clip(0, 1) ** (1 / 2.2)).astype("u1")


def test_the_data_step_of_shots_and_a_partly_clipped_picture_is_the_dense_solution():
    shape, penalty, ridge = (4, 5, 6), 0.5, 0.3
    basis = Basis(torch.randn(4, 3))
    operators = [Operator(torch.rand(1, 5, 6), (0, 1, 2, 3), -1) for _ in range(3)]
    ys, weights = torch.randn(3, 5, 9), torch.tensor([1.0, 0.5, 2.0])[:, None, None].repeat(1, 5, 9)
    weights[1, :2, 3:] = 0
    usable = torch.ones(3, 5, 6, dtype=torch.bool)
    usable[0, 0, 0] = usable[1:, 4, 5] = False
    view = SideView(torch.rand(3, 5, 6), usable, None, 1, (5, 6), "picture")
    response = tuple(map(tuple, torch.rand(3, 4).tolist()))
    side = CalibratedSide(view, SideCalibration(Placement(), response, (0.0,) * 3))
    term, centre = SideTerm(side, basis, ridge), torch.randn(3, 5, 6)
    shots = [
        Shot(y, operator, basis, w, penalty, side=term)
        for y, operator, w in zip(ys, operators, weights, strict=True)
    ]
    found = SideDataStep(JointDataStep(shots, 30, None), term)(centre).z

    def weighted_residuals(z):
        x = (basis.synthesis @ z.view(3, -1)).view(shape)
        parts = [
            w.sqrt() * (y - h.forward(x)) for y, h, w in zip(ys, operators, weights, strict=True)
        ]
        parts.append((penalty / ridge) ** 0.5 * side.fitted * (side.y - side.predicted(x)))
        parts.append(penalty**0.5 * (z.view_as(centre) - centre))
        return torch.cat([part.flatten() for part in parts])

    at_zero = weighted_residuals(torch.zeros(centre.numel()))
    matrix = torch.stack([at_zero - weighted_residuals(e) for e in torch.eye(centre.numel())], 1)
    dense = torch.linalg.lstsq(matrix, at_zero[:, None]).solution
    torch.testing.assert_close(found, dense.view_as(centre), atol=2e-3, rtol=0)


def test_each_shot_has_its_own_exposure_dark_level_noise_and_pose(capsys):
    moved = ndimage.shift(MASKS[2], (1, 0), order=0, mode="nearest")
    noise = np.random.default_rng(1).normal(0, 0.1, Y[0].shape)
    files = {"y1": Y[0], "y2": 3 * Y[1] + 2 + noise, "y3": shoot(X, moved)}
    for name, values in (files | {f"m{k + 1}": mask for k, mask in enumerate(MASKS)}).items():
        np.save(name, values)
    also = "--also y2.npy m2.npy --also y3.npy m3.npy"
    assert not main(f"reconstruct y1.npy --mask m1.npy {also} {OPTIONS} -o x.zarr".split())
    cube = read_store(Path("x.zarr"))
    second, third = cube.attrs["also"]
    assert second["exposure"] == pytest.approx(3, rel=0.02)
    assert second["fit"]["dark_level"] == pytest.approx(2, abs=0.1)
    model_error = 3 * cube.attrs["fit"]["noise_sigma"]
    assert second["fit"]["noise_sigma"] == pytest.approx(np.hypot(0.1, model_error), rel=0.25)
    assert second["alignment"]["shift_down_px"] == 0
    assert third["exposure"] == pytest.approx(1, rel=0.015)
    assert third["alignment"]["shift_down_px"] == pytest.approx(1, abs=0.1)
    assert psnr(cube["x"], X) > one_shot() + 3
    assert f"y2.npy: {second['exposure']:.3g} times" in capsys.readouterr().out


def test_a_photo_is_registered_and_its_gamma_and_response_are_found():
    Image.fromarray(photo()).save("photo.png")
    cube = solved(side="photo.png")
    found = cube.attrs["side"]
    assert found["scale"] == pytest.approx(1.5, abs=0.005)
    assert found["rotation_deg"] == pytest.approx(1.5, abs=0.1)
    assert [found["shift_down_px"], found["shift_right_px"]] == pytest.approx([3, -4.5], abs=0.15)
    assert found["gamma"] == pytest.approx(2.2, abs=0.2)
    for ours, true in zip(found["response"], CURVES.T, strict=True):
        assert np.corrcoef(ours, true)[0, 1] > 0.9
    assert psnr(cube["x"], X) > one_shot() + 6


@pytest.mark.parametrize(
    "picture",
    [photo(zoom=0.6), photo(ndimage.gaussian_filter(LIGHT, (1, 1, 0)))],
    ids=["coarse", "soft"],
)
def test_a_poorer_photo_still_helps(picture):
    assert psnr(solved(side=picture)["x"], X) > one_shot() + 0.5


def test_given_curves_need_not_know_the_coded_cameras_efficiency():
    curves = CURVES * np.linspace(1.3, 0.7, BANDS)[:, None]
    np.savetxt("curves.csv", np.c_[NM, curves], delimiter=",", header="nm,R,G,B")
    cube = solved(side=LIGHT, response="curves.csv", wavelengths=NM)
    assert psnr(cube["x"], X) > one_shot() + 8


@pytest.mark.parametrize(
    "light",
    [plain(scene(SIZE, BANDS, "spheres")) @ CURVES, LIGHT[:, ::-1]],
    ids=["other", "mirror"],
)
def test_a_picture_of_another_scene_is_refused_by_name(light):
    Image.fromarray(photo(light)).save("wrong.png")
    with pytest.raises(unprism.InputError, match=r"wrong\.png: it does not show the snapshot's"):
        solved(side="wrong.png", output="x.zarr")
    assert not Path("x.zarr").exists()


def test_a_shot_of_another_scene_or_through_another_mask_is_refused_by_name():
    np.save("other.npy", shoot(scene(SIZE, BANDS, "spheres"), MASKS[1]))
    with pytest.raises(unprism.InputError, match=r"other\.npy: it shows another scene"):
        solved(also=[("other.npy", MASKS[1])])
    with pytest.raises(unprism.InputError, match=r"shot 2: .*mask"):
        solved(also=[(Y[1], MASKS[2])])


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ({"also": [(Y[1], MASKS[1])] * 8}, "9 shots of one scene are past the limit of 8"),
        ({"also": (Y[1], MASKS[1])}, "a list of pairs"),
        ({"also": [(Y[1][1:], MASKS[1])]}, r"shot 2: it is \(63, 78\), but the first"),
        ({"response": CURVES}, "--response needs"),
        ({"side": LIGHT, "response": CURVES[:, 0]}, "3 channels, and has 1"),
        ({"side": LIGHT, "response": 0 * CURVES}, "above zero"),
        ({"side": "missing.png"}, r"missing\.png: no such file"),
        ({"side": plain(X)}, "not a grey or RGB picture"),
        ({"side": np.ones((9, 9))}, "clipped or missing"),
        ({"side": np.zeros((9, 9)) - 1}, "it is blank"),
    ],
)
def test_bad_views_are_refused(views, message):
    with pytest.raises(unprism.InputError, match=message):
        solved(**views)


def test_only_a_store_takes_simulated_views():
    with pytest.raises(unprism.InputError, match=r"y\.tif: only a \.zarr store"):
        unprism.simulate(plain(X), output="y.tif", shots=2)


def test_full_frames_are_all_cropped_as_the_first():
    def framed(picture):
        return np.pad(picture, ((8, 8), (10, 100 - picture.shape[1])))

    also = [(framed(Y[1]), framed(MASKS[1]))]
    cube = unprism.reconstruct(framed(Y[0]), framed(MASKS[0]), also=also, bands=BANDS, **QUICK)
    assert psnr(cube["x"], X) > one_shot() + 2


@pytest.mark.filterwarnings("ignore:.*reflectance is unreliable")
def test_a_camera_file_takes_a_side_picture_but_no_second_shot():
    lab, lines = LabCamera(size=48, spread=10), [450, 540, 650]
    camera = unprism.calibrate([lab.frame(nm) for nm in lines], lines=lines, dark=lab.dark())
    cube = scene(lab.sensor[1], BANDS, "leaves").numpy()[:, : lab.sensor[0]]
    raw = lab.snapshot(lambda nm: cube[np.abs(NM - nm).argmin()])
    alone = unprism.reconstruct(raw, camera=camera, **QUICK)["x"].values
    both = unprism.reconstruct(
        raw, camera=camera, side=photo(plain(cube)[4:-4, 8:68] @ CURVES), **QUICK
    )
    assert both.attrs["side"]["scale"] == pytest.approx(1.5, abs=0.02)
    assert np.shape(both.attrs["side"]["response"]) == (3, len(alone))
    assert both["x"].mean() == pytest.approx(alone.mean(), rel=0.03)
    with pytest.raises(unprism.InputError, match="a camera file describes one mask"):
        unprism.reconstruct(raw, camera=camera, also=[(raw, MASKS[0])])


def test_all_views_solve_on_another_device(monkeypatch):
    """The pretend device is slow, so the search, which is the CPU's anyway, is left out."""
    placement = Placement(Placement.similar(1.25, -1.5).matrix, (-2, 3))
    monkeypatch.setattr(side_fit, "search_placement", lambda *_: placement)
    monkeypatch.setattr(side_fit, "FIRST_SIGMAS", (2.0,))
    monkeypatch.setattr(side_fit, "LEAST_EXPLAINED", -np.inf)
    monkeypatch.setattr(side_refinement, "FIRST_STEPS", 0)
    monkeypatch.setattr(side_refinement, "SPECTRA", 1)
    monkeypatch.setattr("unprism.solvers.solver.PILOT_ROUNDS", 1)
    monkeypatch.setattr("unprism.solvers.solver.PILOT_STEPS", 2)
    (measurement,) = measurements(unprism.simulate(plain(scene(32, 4)), shots=2, side="photo"))
    settings = resolve("fast", {"rounds": 2, "steps": 1, "calibration.bench": False})
    with pretend_device() as device:
        there = Solver(measurement, settings, device).solve().x.cpu()
    torch.testing.assert_close(there, Solver(measurement, settings).solve().x, atol=2e-2, rtol=0)


def test_a_solve_with_views_resumes_exactly_and_only_for_the_same_views(monkeypatch):
    snapshot = unprism.simulate(plain(scene(32, 4)), output="y.zarr", shots=2, side="photo")
    options, step, rounds = (
        {"preset": "fast", "parameters": {"rounds": 2, "steps": 3}},
        Solver.step,
        [],
    )
    whole = unprism.reconstruct(snapshot, **options)

    def interrupted_once(solver, state, *tick):
        if solver.look.side:
            rounds.append(state.round)
            if rounds == [0, 1]:
                raise KeyboardInterrupt
        return step(solver, state, *tick)

    monkeypatch.setattr(Solver, "step", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        unprism.reconstruct("y.zarr", output="x.zarr", **options)
    unprism.reconstruct("y.zarr", output="x.zarr", side=snapshot["side"][1], **options)
    resumed = unprism.reconstruct("y.zarr", output="x.zarr", **options)
    assert rounds == [0, 1, 0, 1, 1]
    np.testing.assert_array_equal(resumed["x"], whole["x"])


def test_a_study_simulates_views_and_imports_them():
    Path("lab").mkdir()
    files = {"x": plain(X), "lab/a": Y[0], "lab/a-2": Y[1], "m1": MASKS[0], "m2": MASKS[1]}
    for name, values in files.items():
        np.save(name, values)
    Image.fromarray(photo()).save("a.png")
    lab = {"snapshots": "lab/*.npy", "mask": "m1.npy", "side": "{scene}.png"}
    config = {
        "datasets": {
            "d": {"scenes": "x.npy"},
            "lab": lab | {"also": [["lab/{scene}-2.npy", "m2.npy"]]},
        },
        "noise": {"one": {}, "more": {"shots": 2, "side": "grey"}},
        "methods": {"m": {"preset": "fast", "rounds": 3, "steps": 6}},
    }
    *_, captured = finished(json.dumps(config))
    rows = {row["noise"]: row for row in table(".")}
    assert list(rows) == ["one", "more", "captured"]
    assert float(rows["more"]["psnr"]) > float(rows["one"]["psnr"]) + 3
    assert rows["more"]["measurement"] != rows["one"]["measurement"]
    attrs = read_store(captured.cube).attrs
    assert (attrs["also"][0]["name"], attrs["side"]["name"]) == ("lab/a-2.npy", "a.png")


def test_stored_views_still_open():
    stored, truth = xarray.open_zarr(FIXTURES / "cube_views.zarr"), scene(32, 4)
    cube = unprism.reconstruct(FIXTURES / "snapshot_views.zarr", preset="live")
    assert psnr(cube["x"], truth) > psnr(unprism.load(FIXTURES / "cube_views.zarr"), truth) - 2
    assert cube.attrs["side"].keys() >= stored.attrs["side"].keys()
    assert stored["x_std"].shape == truth.shape
    state, _ = read_state(FIXTURES / "checkpoint_views.zarr", "fixture")
    assert len(state.calibrations) == 2
    assert state.side.placement.scale == pytest.approx(1, abs=0.02)


def test_shots_of_one_narrow_line_through_coarse_masks_are_not_refused():
    x = (0.5 + 0.5 * X) * (torch.arange(BANDS) == 3)[:, None, None]
    masks = [np.kron(mask[:22, :22], np.ones((3, 3)))[:SIZE, :SIZE] for mask in MASKS[:2]]
    first, second = ((shoot(x, mask), mask) for mask in masks)
    cube = unprism.reconstruct(*first, also=[second], preset="live", progress=False)
    assert cube["x"].values.mean((1, 2)).argmax() == 3
