"""Files as cameras and other programs save them."""

import gzip
from pathlib import Path

import h5py
import hdf5plugin
import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
import xarray
from scipy import sparse
from scipy.io import savemat

import unprism
from unprism.io.read import read
from unprism.io.wavelengths import read_wavelengths

CUBE = np.random.RandomState(0).randint(1, 4096, (5, 12, 14)).astype(np.uint16)
LAST, BAND = np.moveaxis(CUBE, 0, -1), CUBE[0]
NM = [450, 500, 550, 600, 650]
HOLES = CUBE % 7 == 0
GAPPED = np.where(HOLES, np.nan, CUBE).astype(np.float32)
GAINS = np.arange(1, 6)[:, None, None]
DIMS = ("band", "y", "x")


def marked(value, dtype):
    return np.where(HOLES, value, CUBE.astype(float)).astype(dtype)


def envi(path, entries="", values=CUBE, suffix=".raw", pack=bytes):
    header = "ENVI\nsamples = 14\nlines = 12\nbands = 5\ninterleave = bsq\n"
    header += f"data type = {12 if values.dtype == np.uint16 else 4}\n{entries}"
    Path(path).write_text(header, encoding="cp1252")
    Path(path).with_suffix(suffix).write_bytes(pack(values.tobytes()))


def gdal(path, values, tag, text):
    layout = {"photometric": "minisblack", "planarconfig": "separate", "metadata": None}
    tifffile.imwrite(path, values, extratags=[(tag, "s", 0, text)], **layout)


def gdal_items(name, values, role=""):
    items = (f'<Item name="{name}" sample="{n}" {role}>{v}</Item>' for n, v in enumerate(values))
    return f"<GDALMetadata>{''.join(items)}</GDALMetadata>"


def hdf5(path, values=LAST, attrs=(), **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("scan/cube", data=values, **options).attrs.update(attrs)


def dataset(values=GAPPED, coords=None, **encoding):
    data = xarray.Dataset({"r": (DIMS, values)}, coords)
    data["r"].encoding = encoding
    return data


def packed():
    return dataset(dtype="i2", scale_factor=0.5, add_offset=100.0, _FillValue=-32768)


def thumbnail_first(path):
    with tifffile.TiffWriter(path) as file:
        file.write(np.zeros((3, 4), np.uint8), subfiletype=1, metadata=None)
        file.write(BAND, metadata=None)


def matlab_73(path, as_sparse):
    with h5py.File(path, "w", userblock_size=512) as file:
        if as_sparse:
            matrix = sparse.csc_array(HOLES[0].astype(float))
            group = file.create_group("mask")
            group.attrs["MATLAB_sparse"] = 12
            group.update(data=matrix.data, ir=matrix.indices, jc=matrix.indptr)
        else:
            file["s/img"] = LAST.T
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def exr(path, name):
    channels = {name.format(nm): band.astype("f4") for nm, band in zip(NM, CUBE, strict=True)}
    preview = {colour: np.zeros((12, 14), "f4") for colour in "RGB"}
    OpenEXR.File({"type": OpenEXR.scanlineimage}, channels | preview).write(path)


def folder(path, names):
    Path(path).mkdir()
    for name, band in zip(names, CUBE, strict=True):
        Path(path, f"{name}.png").write_bytes(imagecodecs.png_encode(band))


VALUES = {
    "lzw.tif": (lambda p: tifffile.imwrite(p, BAND, compression="lzw", predictor=True), BAND),
    "zstd.tif": (lambda p: tifffile.imwrite(p, BAND, compression="zstd"), BAND),
    "white.tif": (lambda p: tifffile.imwrite(p, ~BAND, photometric="miniswhite"), BAND),
    "thumbnail.tif": (thumbnail_first, BAND),
    "one.tif": (lambda p: tifffile.imwrite(p, BAND[..., None]), BAND),
    "three.tif": (
        lambda p: tifffile.imwrite(p, LAST[..., :3], photometric=1, planarconfig="contig"),
        CUBE[:3],
    ),
    "rgb-pages.tif": (lambda p: tifffile.imwrite(p, np.stack([CUBE] * 3, -1), metadata=None), CUBE),
    "no-data.tif": (lambda p: gdal(p, marked(-3.4e38, "f4"), 42113, "-3.4e+38"), GAPPED),
    "scaled.tif": (
        lambda p: gdal(p, CUBE, 42112, gdal_items("SCALE", GAINS.flat, 'role="scale"')),
        CUBE * GAINS,
    ),
    "rgb.png": (lambda p: imagecodecs.imwrite(p, np.dstack([BAND] * 3)), BAND),
    "alpha.png": (
        lambda p: imagecodecs.imwrite(p, np.dstack([BAND, ~HOLES[0] * np.uint16(65535)])),
        GAPPED[0],
    ),
    "12.pgm": (lambda p: Path(p).write_bytes(b"P5 14 12 4095\n" + BAND.byteswap().tobytes()), BAND),
    "cp1252.hdr": (lambda p: envi(p, "description = {20°C,\n bands = 9}"), CUBE),
    "gzip.hdr": (lambda p: envi(p, "file compression = 1", pack=gzip.compress), CUBE),
    "suffix.hdr": (lambda p: envi(p, suffix=".cube"), CUBE),
    "gains.hdr": (lambda p: envi(p, "data gain values = {1,2,3,4,5}"), CUBE * GAINS),
    "no-data.hdr": (lambda p: envi(p, "data ignore value = -9999", marked(-9999, "f4")), GAPPED),
    "zero.hdr": (lambda p: envi(p, "data ignore value = 0", marked(0, "u2")), GAPPED),
    "zstd.h5": (lambda p: hdf5(p, **hdf5plugin.Zstd()), CUBE),
    "fill.h5": (lambda p: hdf5(p, marked(-1, "i2").transpose(1, 2, 0), fillvalue=-1), GAPPED),
    "range.h5": (
        lambda p: hdf5(p, marked(9999, "u2").transpose(1, 2, 0), {"valid_range": [0, 4095]}),
        GAPPED,
    ),
    "3.nc": (lambda p: packed().to_netcdf(p, engine="scipy"), GAPPED),
    "2.zarr": (lambda p: packed().to_zarr(p, zarr_format=2), GAPPED),
    "3.zarr": (
        lambda p: dataset(_FillValue=9999.0).to_zarr(p, zarr_format=3, consolidated=False),
        GAPPED,
    ),
    "struct.mat": (lambda p: savemat(p, {"s": {"name": "a", "inner": {"img": LAST}}}), CUBE),
    "sparse.mat": (lambda p: savemat(p, {"m": sparse.csc_array(HOLES[0] * 1.0)}), HOLES[0]),
    "struct73.mat": (lambda p: matlab_73(p, False), CUBE),
    "sparse73.mat": (lambda p: matlab_73(p, True), HOLES[0]),
    "dotted": (lambda p: folder(p, [f"img.{n}" for n in range(8, 13)]), CUBE),
    "counted": (lambda p: folder(p, [f"scene1.{n}" for n in range(8, 13)]), CUBE),
    "decimals": (lambda p: folder(p, [nm / 1000 for nm in NM]), CUBE),
}


@pytest.mark.parametrize("name", VALUES)
def test_values(name):
    write, expected = VALUES[name]
    write(name)
    np.testing.assert_array_equal(unprism.load(name), expected.reshape(-1, 12, 14))


def envi_in(units, values):
    listed = ",\n".join(map(str, values))
    return lambda p: envi(p, f"wavelength units = {units}\nwavelength = {{{listed}}}")


WAVELENGTHS = {
    "angstrom.hdr": envi_in("Angstroms", np.multiply(NM, 10)),
    "micro.hdr": envi_in("µm", np.divide(NM, 1000)),
    "wavenumber.hdr": envi_in("Wavenumber", np.divide(1e7, NM)),
    "gdal.tif": lambda p: gdal(p, CUBE, 42112, gdal_items("wavelength", NM)),
    "attribute.h5": lambda p: hdf5(p, CUBE, {"wavelengths": NM}),
    "metres.nc": lambda p: dataset(
        coords={"band": ("band", np.divide(NM, 1e9), {"units": "m"})}
    ).to_netcdf(p, engine="scipy"),
    "lambda.mat": lambda p: savemat(p, {"img": LAST, "wavelength": NM, "lambda": 0.1}),
    "kaist.exr": lambda p: exr(p, "w{}nm"),
    "layout.exr": lambda p: exr(p, "S0.{},000nm"),
    "named": lambda p: folder(p, [f"leaf_{nm}nm" for nm in NM]),
}


@pytest.mark.parametrize("name", WAVELENGTHS)
def test_stored_wavelengths(name):
    WAVELENGTHS[name](name)
    cube = unprism.load(name)
    assert cube["wavelength"].values.tolist() == NM
    np.testing.assert_array_equal(cube.values[~HOLES], CUBE[~HOLES])


def test_band_numbers_are_not_micrometres():
    savemat("a.mat", {"img": LAST, "wavelength": np.arange(1, 6)})
    assert read("a.mat").wavelengths is None


@pytest.mark.parametrize(
    "text", ["45O\n460\n470", "nm\nn/a\n460\n470", "#N/A\n460\n470", "NaN,460,470,480", "450,x,470"]
)
def test_a_value_that_is_no_number_is_never_dropped(text):
    Path("w.csv").write_text(text)
    with pytest.raises(unprism.InputError, match=r"w.csv: line \d.* not a number"):
        read_wavelengths("w.csv")


def test_a_row_of_units_is_no_missing_value():
    Path("w.csv").write_text("band,wavelength\n-,nm\n1,450\n2,460\n3,470")
    assert read_wavelengths("w.csv").tolist() == [450, 460, 470]


@pytest.mark.parametrize(("factor", "expected"), [(1, NM), (10, None)])
def test_a_strange_unit_gives_no_implausible_wavelengths(factor, expected):
    envi_in("see manual", np.multiply(NM, factor))("a.hdr")
    np.testing.assert_array_equal(read("a.hdr").wavelengths, expected)


def test_a_masked_array_and_a_no_data_value_of_zero():
    np.testing.assert_array_equal(
        read(np.ma.masked_where(HOLES[0], BAND), "snapshot").values, GAPPED[:1]
    )
    envi("a.hdr", "data ignore value = 0", marked(0, "u2"))
    np.testing.assert_array_equal(read("a.hdr", "snapshot").values, GAPPED)
    np.testing.assert_array_equal(read("a.hdr", "mask").values, marked(0, "f4"))


@pytest.mark.parametrize("shape", [(28, 16, 20), (28, 64, 64), (8, 12, 40), (6, 6, 6)])
def test_a_cubes_own_array_loads_as_that_cube(shape):
    cube = unprism.load(xarray.DataArray(np.random.RandomState(0).rand(*shape), dims=DIMS))
    np.testing.assert_array_equal(unprism.load(cube.values), cube)


@pytest.mark.parametrize(("values", "axis"), [(CUBE, 0), (CUBE, 1), (LAST, 2), (LAST, 3)])
def test_the_band_axis_counts_behind_a_batch_axis(values, axis):
    np.save("mask.npy", values[None])
    np.testing.assert_array_equal(read("mask.npy", "mask", band_axis=axis).values, CUBE)


@pytest.mark.parametrize(
    ("name", "file"),
    [("struct.mat", "struct.mat"), ("gains.hdr", "gains.raw"), ("dotted", "dotted/img.9.png")],
)
def test_a_git_lfs_pointer_is_named(name, file):
    VALUES[name][0](name)
    Path(file).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    with pytest.raises(unprism.InputError, match=f"{name}: .*Git LFS pointer"):
        read(name)
