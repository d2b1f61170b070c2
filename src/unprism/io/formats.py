"""What each file format holds, listed from its header so that nothing is loaded in vain."""

import logging
import math
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from unprism.data import Array
from unprism.errors import InputError, about, require
from unprism.limits import check_size

PICTURES = {".png", ".tif", ".tiff", ".bmp", ".pgm", ".jpg", ".jpeg"}
ENVI_DATA = (".raw", ".img", ".dat", ".bil", ".bsq", ".bip", "")
MATLAB_NUMBERS = re.compile(r"double|single|logical|u?int\d+")


@dataclass(frozen=True)
class Variable:
    """`band_axis` is set where the format, not a guess, says which axis it is."""

    shape: tuple[int, ...]
    load: Callable[[], Any]
    band_axis: int | None = None


@dataclass(frozen=True)
class Contents:
    variables: dict[str, Variable] = field(default_factory=dict)
    wavelengths: list[float] | None = None


def contents(path: Path) -> Contents:
    require(path.exists(), "no such file or folder")
    if path.is_dir():
        return _zarr(path) if is_zarr(path) else _band_folder(path)
    require(path.stat().st_size, "the file is empty")
    suffix = path.suffix.lower()
    if suffix in READERS:
        return READERS[suffix](path)
    if suffix in PICTURES:
        return Contents({"image": _picture(path)})
    require(
        envi_files(path),
        f"unknown file type {suffix!r}; use .mat, .npy, .npz, .h5, .zarr, .tif, .png, "
        "ENVI with its .hdr, or a folder of band images",
    )
    return _envi(path)


def is_zarr(path: Path) -> bool:
    marked = any((path / name).exists() for name in (".zgroup", ".zarray", "zarr.json"))
    return marked or path.suffix == ".zarr"


def source_files(path: Path) -> list[Path]:
    """Every file that reading this path depends on."""
    if not path.is_dir():
        known = path.suffix.lower() in (READERS.keys() | PICTURES) - {".hdr"}
        return [path] if known else envi_files(path) or [path]
    return sorted(
        file
        for file in path.rglob("*")
        if (file.is_file() and file.name[0] != ".") or file.name.startswith(".z")
    )


def _npy_shape(file: IO[bytes]) -> tuple[int, ...]:
    old = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    require(not dtype.hasobject, "it holds Python objects (a pickle), which unprism never loads")
    return shape


def _npy(path: Path) -> Contents:
    with path.open("rb") as file:
        return Contents({"array": Variable(_npy_shape(file), partial(np.load, path))})


def _npz(path: Path) -> Contents:
    def load(name: str) -> Any:
        with np.load(path) as archive:
            return archive[name]

    variables = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            name = member.removesuffix(".npy")
            try:
                variables[name] = Variable(_npy_shape(archive.open(member)), partial(load, name))
            except InputError:
                continue  # pickled notes beside the data are passed over
    return Contents(variables)


def _mat(path: Path) -> Contents:
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(path)[0] == 2:
        return _hdf5(path, from_matlab=True)

    def load(name: str) -> Any:
        return loadmat(path, variable_names=[name])[name]

    return Contents(
        {
            name: Variable(shape, partial(load, name))
            for name, shape, kind in whosmat(path)
            if MATLAB_NUMBERS.fullmatch(kind)
        }
    )


def _hdf5(path: Path, from_matlab: bool = False) -> Contents:
    import h5py

    order = -1 if from_matlab else 1  # MATLAB stores its axes in reverse

    def load(name: str) -> Any:
        with h5py.File(path) as file:
            return file[name][...].T if from_matlab else file[name][...]

    variables = {}

    def visit(name: str, item: Any) -> None:
        text = item.attrs.get("MATLAB_class") == b"char"
        if isinstance(item, h5py.Dataset) and item.shape and not text and name[0] != "#":
            variables[name] = Variable(item.shape[::order], partial(load, name))

    with h5py.File(path) as file:
        file.visititems(visit)
    return Contents(variables)


def _zarr(path: Path) -> Contents:
    import zarr

    from unprism.io.stores import dimensions

    node = zarr.open(path, mode="r")
    members = (
        {"array": node} if isinstance(node, zarr.Array) else dict(node.members(max_depth=None))
    )
    return Contents(
        {
            name: Variable(
                array.shape, partial(array.__getitem__, ...), band_axis(dimensions(array))
            )
            for name, array in members.items()
            if isinstance(array, zarr.Array)
        }
    )


def band_axis(dims: tuple[Any, ...] | None) -> int | None:
    names = ("band", "bands", "wavelength", "frame", "shot")
    return next((axis for axis, name in enumerate(dims or ()) if name in names), None)


@contextmanager
def _strict_tiff(path: Path) -> Iterator[Any]:
    """tifffile only logs a broken page, and goes on with the pages before it."""
    import tifffile

    def refuse(record: logging.LogRecord) -> bool:
        require(record.levelno < logging.ERROR, f"it is damaged or cut short ({record.msg})")
        return False

    tifffile.logger().addFilter(refuse)
    try:
        with tifffile.TiffFile(path) as file:
            yield file
    finally:
        tifffile.logger().removeFilter(refuse)


def _tiff(path: Path) -> Contents:
    with _strict_tiff(path) as file:
        series, metadata = file.series, (file.shaped_metadata or [{}])[0]
        shape, axes = series[0].shape, series[0].axes
        # Written a page at a time, each page is a series of its own. Thumbnails are smaller.
        parts = [index for index, other in enumerate(series) if other.shape == shape]

    def load() -> Array:
        with _strict_tiff(path) as file:
            stack = [file.series[index].asarray() for index in parts]
        return np.stack(stack) if len(parts) > 1 else stack[0]

    if len(parts) > 1:
        return Contents({"image": Variable((len(parts), *shape), load, 0)})
    if axes == "YXS" and shape[2] in (3, 4):
        return Contents({"image": Variable(shape[:2], lambda: _grey(load()))})
    # Axes that tifffile calls Q are an array as it was saved; otherwise pages or samples are bands.
    axis = axes.find("S") if "S" in axes else None if axes[0] == "Q" else 0
    return Contents({"image": Variable(shape, load, axis)}, metadata.get("wavelength"))


def _picture(path: Path) -> Variable:
    if path.suffix.lower() in (".tif", ".tiff"):
        return _tiff(path).variables["image"]
    import imageio.v3 as imageio

    shape = imageio.improps(path, plugin="pillow").shape
    return Variable(shape[:2], lambda: _grey(imageio.imread(path, plugin="pillow")))


def _grey(picture: Array) -> Array:
    if picture.ndim == 2:
        return picture
    colours = picture[..., : 3 if picture.shape[2] > 2 else 1]
    require(
        (colours == colours[..., :1]).all(), "it is a colour picture; unprism needs one channel"
    )
    return picture[..., 0]


def band_images(folder: Path) -> list[Path]:
    """The largest family of pictures whose names differ only in numbers, in natural order."""
    from natsort import natsorted, ns

    families: dict[str, list[Path]] = {}
    for file in folder.iterdir():
        if file.suffix.lower() in PICTURES and not file.name.startswith("."):
            families.setdefault(re.sub(r"\d+(\.\d+)?", "#", file.name.lower()), []).append(file)
    if not families:
        inner = [path for path in folder.iterdir() if path.is_dir() and path.name[0] != "."]
        # CAVE's archives unpack to a folder within a folder.
        require(len(inner) == 1, "the folder holds no band images")
        return band_images(inner[0])
    ranked = sorted(families, key=lambda name: -len(families[name]))
    require(
        len(ranked) == 1 or len(families[ranked[0]]) > 2 * len(families[ranked[1]]),
        f"it is unclear which pictures are the bands: {', '.join(sorted(ranked)[:6])}; "
        "keep one numbered series in the folder",
    )
    return natsorted(
        families[ranked[0]], key=lambda file: file.stem.lower(), alg=ns.FLOAT | ns.NOEXP
    )


def _band_folder(folder: Path) -> Contents:
    files = band_images(folder)
    numbers = [re.findall(r"\d+", file.stem)[-1:] for file in files]
    counted = [int(number[0]) for number in numbers if number]
    if counted and counted[0] <= 1 < len(set(counted)):
        gaps = sorted(set(range(counted[0], counted[0] + len(files))) - set(counted))
        require(not gaps, f"band image number {gaps[:1] and gaps[0]} is missing")
    shape = (len(files), *_picture(files[0]).shape)

    def load() -> Array:
        bands: list[Array] = []
        for file in files:
            with about(file.name):
                picture = _picture(file)
                require(picture.shape == shape[1:], f"its size differs from {files[0].name}'s")
                bands.append(picture.load())
                require(
                    bands[-1].dtype == bands[0].dtype, f"its depth differs from {files[0].name}'s"
                )
        return np.stack(bands)

    return Contents({"bands": Variable(shape, load, 0)})


def envi_files(path: Path) -> list[Path]:
    """The header and the data, given either; empty if one is missing."""
    base = path.with_suffix("")
    if path.suffix.lower() == ".hdr":
        suffixes = [*ENVI_DATA, *(suffix.upper() for suffix in ENVI_DATA)]
        pairs = [[path, Path(f"{base}{suffix}")] for suffix in suffixes]
    else:
        pairs = [[Path(f"{stem}{end}"), path] for stem in (base, path) for end in (".hdr", ".HDR")]
    return next((pair for pair in pairs if all(file.is_file() for file in pair)), [])


def _envi(path: Path) -> Contents:
    from spectral.io import envi

    files = envi_files(path)
    require(files, "there is no data file beside this ENVI header")
    with warnings.catch_warnings(action="ignore"):  # about the letter case of keys
        header = envi.read_envi_header(str(files[0]))
    order = {"bsq": "brc", "bil": "rbc", "bip": "rcb"}[header["interleave"].lower()]
    sizes = {"r": header["lines"], "c": header["samples"], "b": header["bands"]}
    shape = tuple(int(sizes[axis]) for axis in order)
    check_size(shape)
    # Many cameras leave the byte order out; they are little-endian.
    endian: Any = "<>"[int(header.get("byte order", 0))]
    dtype = np.dtype(envi.envi_to_dtype[header["data type"]]).newbyteorder(endian)
    offset, count = int(header.get("header offset", 0)), math.prod(shape)
    needed, size = offset + count * dtype.itemsize, files[1].stat().st_size
    require(size >= needed, f"{files[1].name} is cut short: {size} of {needed} bytes")
    variable = Variable(
        shape,
        lambda: np.fromfile(files[1], dtype, count, offset=offset).reshape(shape),
        order.index("b"),
    )
    wavelengths = [float(text) for text in header.get("wavelength", ()) if text]
    return Contents({"image": variable}, wavelengths or None)


READERS: dict[str, Callable[[Path], Contents]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".mat": _mat,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".hdf": _hdf5,
    ".tif": _tiff,
    ".tiff": _tiff,
    ".hdr": _envi,
}
