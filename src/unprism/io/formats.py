"""Which reader takes a path, and which files it depends on."""

import os
from collections.abc import Callable
from pathlib import Path

from unprism.errors import InputError, require
from unprism.io.contents import Contents, Variables
from unprism.io.readers.arrays import npy, npz
from unprism.io.readers.band_folder import band_folder
from unprism.io.readers.envi import envi, envi_files
from unprism.io.readers.exr import exr
from unprism.io.readers.hierarchical import hdf_or_netcdf, zarr_store
from unprism.io.readers.matlab import mat
from unprism.io.readers.pictures import netpbm, picture
from unprism.io.readers.tiff import tiff
from unprism.io.records import data_paths, mask_path, record_path, std_owner, std_path

PICTURES: dict[str, Callable[[Path], Variables]] = {
    **dict.fromkeys((".png", ".bmp", ".jpg", ".jpeg"), picture),
    **dict.fromkeys((".pgm", ".ppm"), netpbm),
    **dict.fromkeys((".tif", ".tiff"), tiff),
    ".exr": exr,
}
READERS: dict[str, Callable[[Path], Variables | Contents]] = {
    **PICTURES,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4"), hdf_or_netcdf),
    ".npy": npy,
    ".npz": npz,
    ".mat": mat,
    ".hdr": envi,
}
LFS_POINTER = b"version https://git-lfs."


def contents(path: Path) -> Contents:
    if not path.exists():
        require(not path.is_symlink(), f"it is a link to {os.path.realpath(path)}, which is gone")
        tracked = Path(f"{path}.dvc").exists()
        raise InputError("no such file or folder" + ("; fetch it with `dvc pull`" * tracked))
    if path.is_dir():
        return zarr_store(path) if is_zarr(path) else Contents(band_folder(path, PICTURES))
    require(path.stat().st_size, "the file is empty")
    suffix = path.suffix.lower()
    require(
        suffix in READERS or envi_files(path),
        f"unknown file type {suffix!r}; use .mat, .npy, .npz, .h5, .nc, .zarr, .tif, .png, .exr, "
        "ENVI with its .hdr, or a folder of band images",
    )
    found = READERS.get(suffix, envi)(path)
    return found if isinstance(found, Contents) else Contents(found)


def is_hdf_or_netcdf(path: Path) -> bool:
    return READERS.get(path.suffix.lower()) is hdf_or_netcdf


def is_zarr(path: Path) -> bool:
    marked = any((path / name).exists() for name in (".zgroup", ".zarray", "zarr.json"))
    return marked or path.suffix == ".zarr"


def source_files(path: Path) -> list[Path]:
    """Every file that reading this path depends on. For ENVI data: its header, then itself."""
    if path.is_dir():
        return sorted(
            file
            for file in path.rglob("*")
            if (file.is_file() and file.name[0] != ".") or file.name.startswith(".z")
        )
    reader = READERS.get(path.suffix.lower())
    owner = path.with_suffix("")
    if path == mask_path(owner) and record_path(owner).is_file():
        return [owner, path]  # it comes with a snapshot, and is no source by itself
    if cube := std_owner(path):
        return [cube, *data_paths(path)]  # likewise, error bars come with a cube
    if not reader:
        return envi_files(path) or [path]
    beside = [file for file in (record_path(path), mask_path(path)) if file.is_file()]
    beside += [file for file in data_paths(std_path(path)) if std_owner(file)]
    return [*(envi_files(path) if reader is envi else [path]), *beside]


def refuse_lfs_pointers(path: Path) -> None:
    """A clone without Git LFS has a few lines of text in place of each large file."""
    for file in source_files(path):
        try:
            with file.open("rb") as stream:
                start = stream.read(len(LFS_POINTER))
        except OSError:
            continue
        name = "it" if file == path else file.name
        require(
            start != LFS_POINTER,
            f"{name} is a Git LFS pointer, not the data; fetch that with `git lfs pull`",
        )
