"""Writing a result where the user asked, without replacing anything of theirs."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, PngImagePlugin

from unprism.data import Array, optional_values
from unprism.errors import InputError, about, require
from unprism.io import weight_records
from unprism.io.atomic import staged
from unprism.io.formats import source_files
from unprism.io.records import (
    STD,
    claims,
    data_paths,
    mask_path,
    own_std_files,
    record_path,
    std_path,
    write_record,
)
from unprism.io.stores import KIND, own_attrs, write_store

if TYPE_CHECKING:
    import xarray

SUFFIXES = (".zarr", ".mat", ".npy", ".tif", ".tiff", ".hdr")
OTHER_SUFFIXES = {
    "picture": (".png",),
    "page": (".html",),
    "spectra": (".csv",),
    "weights": (".safetensors",),
    "camera": (".zarr",),
}
GENERATOR = b'<meta name="generator" content="unprism">'
MAIN_ARRAY = {"snapshot": "y", "cube": "x"}


def check_output(
    path: Path,
    kind: str,
    inputs: Iterable[Path] = (),
    overwrite: bool = False,
    with_std: bool = False,
) -> None:
    """Refuse an output that is an input, or that would replace what unprism did not write."""
    with about(path):
        suffixes = OTHER_SUFFIXES.get(kind, SUFFIXES)
        require(path.suffix.lower() in suffixes, f"the output must end in {', '.join(suffixes)}")
        targets = [path, *_companions(path, kind, with_std)]
        for source in (
            file.resolve() for given in inputs for file in {given, *source_files(given)}
        ):
            for target in (file.resolve() for file in targets):
                clash = source.is_relative_to(target) or target.is_relative_to(source)
                require(not clash, "the output would replace or change an input")
        if path.is_dir():
            # Never deleted on request either: a mistyped path could cost a whole folder.
            require(
                path.suffix.lower() == ".zarr"
                and (not any(path.iterdir()) or _own_store(path, kind)),
                f"this folder holds something other than an unprism {kind}; choose another output",
            )
            return
        for target in targets:
            require(not target.is_dir(), f"{target.name} is a folder")
            require(
                overwrite or not target.exists() or _own_file(target, path),
                f"{target.name} exists and unprism did not write it; "
                "choose another output, or give --overwrite",
            )


def _companions(path: Path, kind: str, with_std: bool) -> list[Path]:
    suffix = path.suffix.lower()
    if suffix in (".zarr", ".png", ".html", ".safetensors"):
        return []
    mask = [mask_path(path)] if kind == "snapshot" and suffix != ".mat" else []
    std = data_paths(std_path(path)) if with_std and suffix != ".mat" else own_std_files(path)
    return [*data_paths(path)[1:], *mask, *std, record_path(path)]


def _own_store(path: Path, kind: str) -> bool:
    attrs = own_attrs(path)
    visible = {entry.name for entry in path.iterdir() if not entry.name.startswith(".")}
    return attrs.get(KIND) == kind and visible <= set(attrs.get("arrays", ()))


def _own_file(target: Path, output: Path) -> bool:
    try:
        if target.suffix.lower() == ".png":
            with Image.open(target) as picture:
                return bool(picture.info.get("Software") == "unprism")
        if target.suffix.lower() == ".html":
            return is_own_page(target)
        if target.suffix.lower() == ".safetensors":
            return bool(weight_records.read_record(target))
        return claims(output, target)
    except (OSError, InputError):
        return False


def is_own_page(path: Path) -> bool:
    with path.open("rb") as file:
        return GENERATOR in file.read(200)


def write_output(path: Path, result: "xarray.Dataset") -> None:
    suffix = path.suffix.lower()
    if suffix == ".zarr":
        write_store(path, result)
        return
    name = MAIN_ARRAY[result.attrs[KIND]]
    values, wavelengths = result[name].values, optional_values(result, "wavelength")
    std = optional_values(result, STD)
    with staged(path) as temporary:
        if suffix == ".mat":
            _write_mat(temporary, name, result)
        else:
            write = {".npy": _write_npy, ".hdr": _write_envi}.get(suffix, _write_tiff)
            write(temporary, values, wavelengths if name == "x" else None)
            if std is not None:
                write(std_path(temporary), std, wavelengths)
            if (mask := optional_values(result, "mask")) is not None:
                with mask_path(temporary).open("wb") as file:
                    np.save(file, mask)
        write_record(path, temporary, result.attrs, wavelengths)
    if std is None:
        for stale in own_std_files(path):  # they would pass for this cube's
            stale.unlink()


def _bands_last(values: Array) -> Array:
    return np.moveaxis(values, 0, -1) if values.ndim == 3 else values


def _write_npy(path: Path, values: Array, wavelengths: Array | None) -> None:
    with path.open("wb") as file:
        np.save(file, np.ascontiguousarray(_bands_last(values)))


def _write_mat(path: Path, name: str, result: "xarray.Dataset") -> None:
    from scipy.io import savemat

    require(
        result[name].nbytes < 2**31, "a .mat file holds under 2 GB a variable; write .zarr or .npy"
    )
    names = (each for each in (name, STD, "wavelength", "mask") if each in result)
    savemat(path, {each: _bands_last(result[each].values) for each in names})


def _write_tiff(path: Path, values: Array, wavelengths: Array | None) -> None:
    import tifffile

    metadata: dict[str, Any] = {"axes": "CYX"[-values.ndim :]}
    if wavelengths is not None:
        metadata["wavelength"] = wavelengths.tolist()
    tifffile.imwrite(path, values, photometric="minisblack", metadata=metadata)


def _write_envi(path: Path, values: Array, wavelengths: Array | None) -> None:
    from spectral.io import envi

    metadata = (
        {}
        if wavelengths is None
        else {"wavelength": wavelengths.tolist(), "wavelength units": "nm"}
    )
    cube = np.moveaxis(values.reshape(-1, *values.shape[-2:]), 0, -1)
    envi.save_image(str(path), cube, interleave="bsq", metadata=metadata, ext=".img")


def write_picture(path: Path, picture: Image.Image) -> None:
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", "unprism")
    with staged(path) as temporary:
        picture.save(temporary, "PNG", pnginfo=mark, compress_level=1)
