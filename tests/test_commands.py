import inspect
import json
import re
import sys
import warnings
from importlib.metadata import version
from pathlib import Path
from shlex import split

import numpy as np
import pytest
import tifffile
import xarray
from helpers import BRIEF, contents, plain, run, save_capture, scene, shoot
from PIL import Image
from scipy.io import savemat

import unprism
from unprism.cli import main

QUICK = ["--preset", "fast", "--set", "rounds=3", "--set", "steps=3"]


def test_simulate_reconstruct_evaluate_show(capsys):
    wavelengths = np.linspace(450, 650, 8)
    savemat(
        "сцена 1.mat",
        {"img": (plain(scene()) * 60000).astype(np.uint16), "wavelength": wavelengths},
    )
    np.save("mask.npy", np.random.RandomState(0).rand(64, 64) > 0.5)
    assert main(["simulate", "сцена 1.mat", "--mask", "mask.npy", "-o", "y.zarr"]) == 0
    assert main(split("reconstruct y.zarr --mask mask.npy --preset fast --seed 3 -o out.zarr")) == 0
    capsys.readouterr()
    assert main(["evaluate", "out.zarr", "сцена 1.mat", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["psnr"] > 30
    assert len(scores["ssim_per_band"]) == 8

    with warnings.catch_warnings(action="error"):
        out, y = xarray.open_zarr("out.zarr"), xarray.open_zarr("y.zarr")["y"].values
    assert out["x"].dims == ("band", "row", "col")
    np.testing.assert_array_equal(out["x"]["wavelength"], wavelengths)
    assert (
        np.abs(shoot(out["x"].values, np.load("mask.npy")[:48, :48]) - y).mean() < 0.01 * y.mean()
    )
    assert (out.seed, out.parameters["prior"]["name"]) == (3, "learnt-tiles")
    assert {"versions", "device", "seconds"} <= out.attrs.keys()
    assert Image.open("out.srgb.png").size == (48, 48)
    assert main(["show", "out.zarr", "--point", "3,4", "-o", "show.png"]) == 0
    assert np.asarray(Image.open("show.png")).std() > 10
    assert not list(Path().glob(".*"))


def test_counts_in_tiff_give_a_cube_in_counts():
    x = save_capture()
    tifffile.imwrite("y.tif", np.rint(np.load("y.npy") * 4000).astype(np.uint16))
    tifffile.imwrite("mask.tif", (np.load("mask.npy") * 255).astype(np.uint8))
    assert main(["reconstruct", "y.tif", "--mask", "mask.tif", "-o", "out.npy", *QUICK]) == 0
    assert np.load("out.npy").shape == (48, 48, 8)
    assert np.load("out.npy").mean() == pytest.approx(4000 * float(x.mean()), rel=0.03)


def test_paper_says_how_long_it_will_take(capsys):
    save_capture(32, 4)
    small = "--set rounds=1 --set fit.steps=2 --set network.width=4"
    main(split(f"reconstruct y.npy --mask mask.npy --preset paper --device cpu -o o.zarr {small}"))
    assert "will take about" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing.npy --mask mask.npy", "nothing.npy: no such file"),
        ("mask.npy --mask y.npy", "mask.npy with y.npy: .*swapped"),
        ("y.npy", "y.npy: give its mask"),
        ("cube.npy --mask mask.npy", "cube.npy .*stack of 8"),
        ("y.npy --mask black.npy", "black.npy: the mask is black"),
        ("constant.npy --mask mask.npy", "constant.npy: every pixel has the same value"),
        ("negative.npy --mask mask.npy", "negative.npy.* no light"),
        ("y.npy --mask mask.npy --bands 5", "5 bands spread over 8 px"),
        ("y.npy --mask mask.npy --wavelengths 450,460", "2 bands spread over 2 px.*wavelengths"),
        ("y.npy --mask mask.npy --dark mask.npy", "dark frame mask.npy"),
        ("y.npy --mask mask.npy --set fit.roh=1", "fit: unknown key 'roh'; did you mean 'rho'"),
        ("y.npy --mask mask.npy --set rounds=many", "rounds: .*integer"),
        ("y.npy --mask mask.npy --set eta=-1", "eta must be positive"),
        ("y.npy --mask mask.npy --preset quick", "no preset 'quick'"),
        ("y.npy --mask mask.npy --device cuda:99", "not available"),
    ],
)
def test_bad_input_gets_a_short_error_and_no_output(arguments, message, capsys):
    np.save("cube.npy", plain(save_capture()))
    np.save("black.npy", np.zeros((48, 48)))
    np.save("constant.npy", np.ones((48, 62)))
    np.save("negative.npy", -np.load("y.npy"))
    before = contents(".")
    assert main(["reconstruct", *arguments.split(), "-o", "out.zarr"]) == 1
    assert re.fullmatch(f"unprism: .*{message}.*\n", capsys.readouterr().err)
    assert contents(".") == before


@pytest.mark.parametrize("shown", [True, False])
def test_a_terminal_gets_a_progress_bar(shown, monkeypatch, capsys):
    save_capture()
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    unprism.reconstruct("y.npy", "mask.npy", preset="fast", parameters=BRIEF, progress=shown)
    assert ("solving" in capsys.readouterr().err) == shown


@pytest.mark.parametrize(
    "command", ["simulate", "reconstruct", "evaluate", "show", "view", "spectrum"]
)
def test_each_keyword_is_explained_and_is_an_option(command, capsys):
    call = getattr(unprism, command)
    keywords = inspect.signature(call).parameters
    assert re.findall(r"^ {4}(\w+): ", inspect.getdoc(call), re.MULTILINE) == list(keywords)
    assert main([command, "--help"]) == 0
    options = set(re.findall(r"--([\w-]+)", capsys.readouterr().out))
    optional = {name for name, keyword in keywords.items() if keyword.default != keyword.empty}
    spelt_otherwise = {"cubes", "names", "parameters", "points", "progress", "regions"}
    assert {name.replace("_", "-") for name in optional - spelt_otherwise} <= options


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"unprism {version('unprism')}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "reconstruct"),
        ("simulat", "simulate"),
        ("simulate builtin:chart", "--output"),
        ("simulate builtin:chart -o y.zarr --stepp 1", "--stepp"),
        ("simulate builtin:chart -o y.zarr --bin 2.5", "whole number"),
        ("simulate builtin:chart -o y.zarr --crop 1,2,3", "4 whole numbers"),
        ("show builtin:chart -o x.png --point 1", "2 whole numbers"),
        ("compare a b --metric mse", "psnr_cube"),
    ],
)
def test_a_misspelt_command_exits_with_2(arguments, message, capsys):
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert not contents(".")


def test_values_reach_the_api_as_they_were_typed():
    np.save("x.npy", 7 * plain(scene(24, 3)))
    options = "--normalize none --crop 0,2,16,20 --offsets -1,0,2 --direction UP --band-axis -1"
    assert main(split(f"simulate x.npy -o y.zarr {options} --seed 1 --seed 2")) == 0
    stored = xarray.open_zarr("y.zarr")
    assert stored["offset"].values.tolist() == [3, 2, 0]
    assert stored["y"].shape == (19, 20)
    assert stored.simulation["preparation"]["normalize"] == "none"
    assert stored.simulation["seed"] == 2


def test_hot_pixels_are_counted(capsys):
    save_capture()
    y, mask = np.load("y.npy"), np.load("mask.npy")
    y[10, 30], mask[30, 20] = 20 * y.max(), 20
    np.save("y.npy", y)
    np.save("mask.npy", mask)
    assert main(split("reconstruct y.npy --mask mask.npy --preset fast -o out.zarr")) == 0
    assert "1 hot, 8 behind hot pixels of the mask" in capsys.readouterr().out


def test_help_and_the_core_import_nothing_heavy():
    check = "import sys, {}; assert not {{{}}} & set(sys.modules)"
    command = "unprism.cli; assert not unprism.cli.main({!r}.split())".format
    np.save("x.npy", plain(scene(16, 4)))
    unprism.reconstruct(unprism.simulate("x.npy"), output="x.zarr", preset="fast", parameters=BRIEF)
    run(sys.executable, "-c", check.format(command("reconstruct --help"), "'torch', 'numpy'"))
    for line in ("evaluate x.zarr x.npy", "show x.zarr -o x.png"):
        run(sys.executable, "-c", check.format(command(line), "'torch', 'xarray'"))
    run(sys.executable, "-c", check.format("unprism.solvers", "'zarr', 'scipy', 'pydantic'"))
