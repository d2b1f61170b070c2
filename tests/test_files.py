import tempfile
from pathlib import Path

import h5py
import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile
import xarray
import zarr
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from spectral.io import envi

import unprism
from unprism.data import Raster
from unprism.io.dataset import make_dataset
from unprism.io.outputs import SUFFIXES, write_output
from unprism.io.read import read
from unprism.io.wavelengths import read_wavelengths
from unprism.scenes.prepare import Preparation

CUBE = np.random.RandomState(0).randint(1, 60000, (13, 17, 11)).astype(np.uint16)
BANDS_FIRST = np.moveaxis(CUBE, -1, 0)


def matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["cube"] = CUBE.T
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["scan/cube"], file["scan/exposure"] = CUBE, 0.1


def page_by_page(path):
    with tifffile.TiffWriter(path) as file:
        for band in BANDS_FIRST:
            file.write(band)


def band_folder(path):
    Path(path).mkdir()
    for number, band in enumerate(BANDS_FIRST, 1):
        imageio.imwrite(f"{path}/toy_{number}.png", band)
    imageio.imwrite(f"{path}/toy_RGB.bmp", CUBE[..., :3].astype(np.uint8))
    Path(path, "Thumbs.db").write_bytes(b"x")


def envi_without_byte_order(path):
    envi.save_image(path, CUBE, interleave="bil", ext=".raw")
    lines = Path(path).read_text().splitlines()
    Path(path).write_text("\r\n".join(line for line in lines if "byte order" not in line))


WRITERS = {
    "v5.mat": lambda p: savemat(p, {"data": CUBE, "note": "text", "gain": 2}),
    "v73.mat": matlab_73,
    "fortran.npy": lambda p: np.save(p, np.asfortranarray(CUBE.astype(">u2"))),
    "a.npz": lambda p: np.savez(p, img=CUBE, mask=CUBE[..., 0], notes=np.array([{}])),
    "a.h5": hdf5,
    "array.zarr": lambda p: zarr.save_array(p, CUBE),
    "named.zarr": lambda p: xarray.Dataset(
        {"c": (("y", "band", "x"), CUBE.transpose(0, 2, 1))}
    ).to_zarr(p, zarr_format=2),
    "pages.tif": page_by_page,
    "imagej.TIFF": lambda p: tifffile.imwrite(p, BANDS_FIRST, imagej=True),
    "channels.tif": lambda p: tifffile.imwrite(
        p, CUBE, planarconfig="contig", photometric="minisblack"
    ),
    "big.hdr": lambda p: envi.save_image(p, CUBE, interleave="bip", byteorder=1),
    "bare.hdr": envi_without_byte_order,
    "кадр 'один' \"1\"": band_folder,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_cube(name):
    WRITERS[name](name)
    np.testing.assert_array_equal(unprism.load(name), BANDS_FIRST)


@pytest.mark.parametrize(
    "name", ["v5.mat", "v73.mat", "fortran.npy", "a.npz", "a.h5", "imagej.TIFF", "pages.tif"]
)
@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
def test_a_truncated_file_is_named(name, kept):
    WRITERS[name](name)
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(unprism.InputError, match=name):
        read(name)


@given(st.tuples(*[st.integers(2, 9)] * 3), st.sampled_from(SUFFIXES))
def test_what_is_written_reads_back(shape, suffix):
    x, wavelengths = (
        np.random.RandomState(0).randn(*shape).astype(np.float32),
        400.5 + np.arange(shape[0]),
    )
    arrays = {"x": (("band", "row", "col"), x), "wavelength": (("band",), wavelengths)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "out" + suffix)
        write_output(path, make_dataset(arrays, {"unprism_kind": "cube"}))
        found = read(path, band_axis=2 if suffix == ".npy" else None)
    np.testing.assert_array_equal(found.values, x)
    if suffix != ".npy":
        np.testing.assert_array_equal(found.wavelengths, wavelengths)


def test_ambiguity_lists_the_choices_and_the_option():
    savemat("two.mat", {"left": CUBE, "right": CUBE + 1})
    with pytest.raises(unprism.InputError, match=r"left \(13, 17, 11\), right .*--variable"):
        read("two.mat")
    assert read("two.mat", variable="right").values.min() == CUBE.min() + 1
    np.save("deep.npy", np.ones((20, 48, 48)))
    with pytest.raises(unprism.InputError, match="--band-axis 2 or --band-axis 0"):
        read("deep.npy")
    np.save("small.npy", np.ones((16, 20, 28)))
    assert read("small.npy").values.shape == (28, 16, 20)
    np.save("first.npy", np.ones((5, 24, 30)))
    assert read("first.npy").values.shape == (5, 24, 30)


def test_one_file_may_hold_every_role():
    savemat("all.mat", {"orig": CUBE, "mask": CUBE[..., :4], "meas": CUBE[..., :2]})
    assert [len(read("all.mat", role).values) for role in ("cube", "mask", "snapshot")] == [
        11,
        4,
        2,
    ]


def test_grey_saved_as_colour_is_read_and_real_colour_is_not():
    band = (CUBE[..., 0] >> 8).astype(np.uint8)
    imageio.imwrite("grey.png", np.stack([band, band, band, 0 * band + 255], -1))
    np.testing.assert_array_equal(read("grey.png", "mask").values[0], band)
    imageio.imwrite("colour.png", CUBE[..., :3].astype(np.uint8))
    with pytest.raises(unprism.InputError, match="colour picture"):
        read("colour.png", "mask")


def test_a_missing_band_image_is_named():
    band_folder("toy")
    Path("toy/toy_4.png").unlink()
    with pytest.raises(unprism.InputError, match="number 4 is missing"):
        read("toy")


@pytest.mark.parametrize(
    ("values", "cause"),
    [(CUBE * 1j, "complex"), (np.array([[{}, {}]] * 2), "pickle"), (np.ones(5), "no picture")],
)
def test_unusable_arrays(values, cause):
    np.save("bad.npy", values)
    with pytest.raises(unprism.InputError, match=f"bad.npy: .*{cause}"):
        read("bad.npy")


def test_a_huge_cube_is_refused_from_its_header():
    with open("huge.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**5, 10**5, 28)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(unprism.InputError, match="past the limit"):
        read("huge.npy")


@pytest.mark.parametrize(
    "text",
    [
        "450.5, 460, 470",
        "[450.5 460 470]",
        "450.5nm;460 nm;4.7e2",
        "\ufeffWavelength (nm)\r\n450.5\r\n460\r\n\r\n470\r\n",
        "Calibration 2\nband,nm\n1,450.5\n2,460\n3,470\n,\n",
        "band;nm\n0;450,5\n1;460\n2;470",
        '"450,5"\n"460"\n"470"',
        "450,5\n460,0\n470,0",
        "wavelength\t0.4505\t0.46\t0.47",
    ],
)
def test_wavelength_lists_as_people_save_them(text):
    Path("w.csv").write_text(text, encoding="utf-8", newline="")
    assert read_wavelengths("w.csv").tolist() == [450.5, 460, 470]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("450\n4b0\n470", "line 2"),
        ("450\n470\n460", "rise or fall"),
        ("450;5\n460;7\n470;9", "several columns"),
        ("", "no numbers"),
        ("1,\n2,\n3,", "band numbers"),
        ("1,450\n2,n/a\n3,470", "line 2"),
    ],
)
def test_bad_wavelength_lists(text, cause):
    Path("w.csv").write_text(text)
    with pytest.raises(unprism.InputError, match=f"w.csv: .*{cause}"):
        read_wavelengths("w.csv")


def test_typed_wavelengths():
    assert read_wavelengths("400:430:10").tolist() == read_wavelengths("400,410,420,430").tolist()


def test_crop_bin_resample_and_normalise():
    scene = Raster(BANDS_FIRST.astype(np.float32), "toy", 400 + 10.0 * np.arange(11))
    prepared = Preparation(crop=(1, 2, 8, 7), bin=2, resample=(400, 425)).apply(scene)
    block = CUBE[1:9, 2:8].astype(float).reshape(4, 2, 3, 2, 11).mean((1, 3))
    expected = np.stack([block[..., 0], block[..., 2:4].mean(-1)])
    np.testing.assert_allclose(prepared.values, expected / expected.max(), rtol=1e-5)
    with pytest.raises(unprism.InputError, match="does not cover 390"):
        Preparation(resample=(390, 400)).apply(scene)
