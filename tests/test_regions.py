"""`unprism spectrum`, spectrometers' files, and what `view` and `spectrum` refuse."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import xarray
from helpers import contents, plain, scene
from PIL import Image

import unprism
from unprism.cli import main
from unprism.io.curves import read_curve
from unprism.io.outputs import write_output
from unprism.spectra import averaging_gain

BANDS = np.arange(450.0, 651, 25)
FINE = np.arange(400.25, 700, 0.5)


def lamp(wavelengths):
    return 0.2 + np.exp(-(((wavelengths - 560) / 70) ** 2))


@pytest.fixture
def cube():
    """The lamp's spectrum on the left, and a flat one on the right, as cube.zarr."""
    x = np.ones((len(BANDS), 20, 30), np.float32)
    x[..., :15] = lamp(BANDS)[:, None, None]
    x *= np.linspace(1, 2, 20, dtype=np.float32)[:, None]
    dims = ("band", "row", "col")
    arrays = {"x": (dims, x), "x_std": (dims, x / 10)}
    result = xarray.Dataset(arrays, {"wavelength": ("band", BANDS)}, {"unprism_kind": "cube"})
    write_output(Path("cube.zarr"), result)
    return result


def columns(path):
    header, *rows = csv.reader(Path(path).read_text().splitlines())
    return {name: [float(row[k] or "nan") for row in rows] for k, name in enumerate(header)}


def save_curve(row="{},{}", head="", foot="", wavelengths=FINE, unit=1, comma=False, **options):
    numbers = [(f"{at / unit:.6f}", f"{900 * lamp(at):.4f}") for at in wavelengths]
    if comma:
        numbers = [[number.replace(".", ",") for number in pair] for pair in numbers]
    body = "".join(row.format(*pair, pixel=k) + "\n" for k, pair in enumerate(numbers))
    Path("ref.txt").write_text(head + body + foot, **options)


def test_regions_become_columns_under_one_header(cube):
    regions = ["--region", "2:5,0:10", "--region", "10:,20:"]
    assert main(["spectrum", "cube.zarr", *regions, "-o", "out.csv"]) == 0
    table, x = columns("out.csv"), cube["x"].values
    assert list(table) == [
        "wavelength_nm",
        "mean_2:5_0:10",
        "std_2:5_0:10",
        "mean_10:20_20:30",
        "std_10:20_20:30",
    ]
    assert table["wavelength_nm"] == list(BANDS)
    assert table["mean_2:5_0:10"] == pytest.approx(x[:, 2:5, :10].mean((1, 2)))
    assert table["std_10:20_20:30"] == pytest.approx(
        averaging_gain(10, 10) * x[:, 10:, 20:].mean((1, 2)) / 10
    )
    assert Image.open("out.spectra.png").width == 1200


def test_python_takes_arrays_and_slices_and_skips_gaps():
    x = plain(scene(16, 5))
    x[2, 3] = np.nan
    spectra = unprism.spectrum(x, [np.s_[1:4, 2:9], ":,:"])
    assert list(spectra["region"].values) == ["1:4,2:9", "0:16,0:16"]
    assert spectra["mean"].values[0] == pytest.approx(np.nanmean(x[1:4, 2:9], (0, 1)), rel=1e-5)
    assert unprism.spectrum(x)["mean"].equals(spectra["mean"][1:])
    assert "std" not in spectra


def test_the_angle_to_a_reference_ignores_its_units(cube, capsys):
    save_curve()
    regions = ["--region", ":,:15", "--region", ":,15:"]
    assert main(["spectrum", "cube.zarr", *regions, "--reference", "ref.txt", "-o", "o.csv"]) == 0
    same, flat = json.loads(Path("o.csv.json").read_text())["angle_deg"].values()
    expected = np.degrees(np.arccos(lamp(BANDS).mean() / np.sqrt(np.mean(lamp(BANDS) ** 2))))
    assert same < 0.5
    assert flat == pytest.approx(expected, abs=0.5)
    assert f"0:20,15:30: {flat:.2f} degrees from the reference\n" in capsys.readouterr().out


def test_a_fine_reference_is_averaged_over_each_band(cube):
    line_between_centres = np.where(np.abs(FINE - 557) < 1, 100.0, 0)
    np.savetxt("ref.txt", np.c_[FINE, line_between_centres])
    found = unprism.spectrum(cube, reference="ref.txt")["reference"].values
    assert found == pytest.approx(np.where(BANDS == 550, 100 * 2 / 25, 0))


def test_a_short_reference_is_compared_where_it_reaches(cube, capsys):
    save_curve(wavelengths=BANDS[2:])
    command = ["spectrum", "cube.zarr", "--region", ":,:15", "--reference", "ref.txt"]
    assert main([*command, "-o", "out.csv"]) == 0
    assert "0.00 degrees from the reference, over the 7 of 9 bands" in capsys.readouterr().out
    assert np.isnan(columns("out.csv")["reference"][:2]).all()


@pytest.mark.parametrize(
    "form",
    [
        {
            "row": "{}\t{}",
            "head": "Date: 3 May 2024\nIntegration Time (µs): 100\n2048 1\n>>>>>Begin Data<<<<<\n",
            "foot": ">>>>>End Data<<<<<\n",
            "comma": True,
            "encoding": "cp1252",
            "newline": "\r\n",
        },
        {"row": "{};{}", "head": "#XAxisUnit;nm_air\n[Data]\n", "foot": "[EndOfFile]\n"},
        {"head": "sample 1,,\nnm,%R,\n", "row": "{},{},", "wavelengths": FINE[::-1]},
        {"row": '"{}","{}"', "head": '"Wavelength nm.","T%"\n', "comma": True},
        {"row": "   {}   {}\n", "unit": 1000, "encoding": "utf-8-sig"},
        {"row": "{} {}", "comma": True},
        {"row": "{}, {}", "head": "Wavelength (Å), counts\n", "unit": 0.1, "encoding": "utf-8"},
        {"row": "{pixel},{},{}", "head": "pixel,wavelength,counts\n"},
        {"head": "399.0,NaN\n399.5,-inf\n", "foot": "700.5,\n701,#N/A\n"},
    ],
)
def test_curves_as_spectrometers_save_them(form):
    save_curve(**form)
    curve = read_curve(Path("ref.txt"))
    assert curve.wavelengths == pytest.approx(FINE)
    assert curve.values == pytest.approx(900 * lamp(FINE), abs=1e-3)


def test_one_of_several_columns_must_be_chosen(cube, capsys):
    save_curve("{};7;{}", head="Wave;Dark;Sample\n")
    command = ["spectrum", "cube.zarr", "--reference", "ref.txt", "-o", "out.csv"]
    assert main(command) == 1
    assert "columns 2 to 3, under 'Wave;Dark;Sample'; pick one" in capsys.readouterr().err
    assert main([*command, "--reference-column", "3"]) == 0
    assert columns("out.csv")["reference"] == pytest.approx(900 * lamp(BANDS), rel=0.02)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("450,1\n460,1\n470,1\n48O,1\n490,1\n500,1\n510,1\n", "line 4 breaks its table"),
        ("450.0\t999.5\n500.0\t1,234\n550.0\t2\n", "line 2: '1,234' is not a plain number"),
        ('450,7\n500,8\n550,9\n600,"1,234.5"\n', "line 4: '1,234.5' is not a plain number"),
        ("500,450\n640,500\n470,550\n", "column 1 must hold the wavelengths"),
        ("450\n500\n550\n", "no columns of wavelengths and values"),
        ("0,5\n1,6\n2,7\n3,6\n", "first column counts pixels"),
        ("900,1\n950,2\n990,1\n", "it spans 900 to 990 nm"),
        ("400,0\n550,0\n700,0\n", "it is zero in all"),
        (None, "no such file"),
    ],
)
def test_a_bad_reference_is_named(text, words, cube, capsys):
    if text:
        Path("ref.txt").write_text(text)
    assert main(["spectrum", "cube.zarr", "--reference", "ref.txt", "-o", "out.csv"]) == 1
    message = capsys.readouterr().err
    assert message.startswith("unprism: ref.txt: ")
    assert words in message
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("spectrum cube.zarr --region 5:21,0:3 -o a.csv", "outside the scene's 20 rows and 30"),
        ("spectrum cube.zarr --region 5:5,0:3 -o a.csv", "cube.zarr: region 5:5,0:3 is empty"),
        ("spectrum cube.zarr --region 5,3 -o a.csv", "as in 10:30,20:50"),
        ("spectrum cube.zarr -o a.txt", "must end in .csv"),
        ("spectrum cube.zarr -o mine.csv", "mine.csv exists and unprism did not write it"),
        ("spectrum cube.zarr --reference mine.csv -o mine.csv --overwrite", "replace or change"),
        ("spectrum bare.npy --reference mine.csv -o a.csv", "bare.npy: a reference needs"),
        ("view cube.zarr -o mine.html", "mine.html exists and unprism did not write it"),
        ("view cube.zarr -o a.png", "must end in .html"),
        ("view cube.zarr gone.mat", "gone.mat: no such file"),
        ("view cube.zarr page.html", "name the page to write with -o"),
        ("view", "at least one cube"),
    ],
)
def test_bad_input_changes_nothing(command, words, cube, capsys):
    Path("mine.csv").write_text("450,1\n550,2\n650,1\n")
    Path("mine.html").write_text("<p>mine</p>")
    np.save("bare.npy", plain(scene(16, 5)))
    before = contents(".")
    assert main(command.split()) == 1
    assert words in capsys.readouterr().err
    assert contents(".") == before


def test_our_own_outputs_are_replaced_until_someone_edits_them(cube, capsys):
    write_output(Path("out.hdr"), cube)  # ENVI's data may have any suffix, but not ours
    for _ in range(2):
        assert main(["spectrum", "out.hdr", "-o", "out.csv"]) == 0
        assert main(["view", "out.hdr", "cube.zarr", "-o", "out.html"]) == 0
    with open("out.csv", "a") as file:
        file.write("my note\n")
    assert main(["spectrum", "out.hdr", "-o", "out.csv"]) == 1
    assert "give --overwrite" in capsys.readouterr().err
