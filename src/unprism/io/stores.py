"""unprism's own Zarr stores. docs/stores.md gives the layouts."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr

from unprism.data import Bundle
from unprism.errors import InputError, about, require
from unprism.io.atomic import staged
from unprism.limits import check_size

FORMAT_VERSION = 1
KIND, VERSION = "unprism_kind", "unprism_format"
# Codecs take at most 2 GB at once. Beyond this an array is cut along its first axis.
CHUNK_BYTES = 2**28
# Noisy floats barely compress, so the only codec is one that catches a damaged chunk.
CHECKSUM = numcodecs.CRC32()


def write_store(path: Path, bundle: Bundle) -> None:
    with staged(path) as temporary:
        group = zarr.create_group(temporary, zarr_format=2)
        for name, (dims, values) in bundle.arrays.items():
            extra: dict[str, Any] = {"_ARRAY_DIMENSIONS": list(dims)}
            if "band" in dims and name != "wavelength" and "wavelength" in bundle.arrays:
                extra["coordinates"] = "wavelength"
            chunks = [max(size, 1) for size in values.shape]
            chunks[0] = max(1, chunks[0] // (1 + values.nbytes // CHUNK_BYTES))
            array = group.create_array(
                name,
                shape=values.shape,
                dtype=str if values.dtype == object else values.dtype,
                chunks=tuple(chunks),
                fill_value=None,
                compressors=CHECKSUM,
                attributes=extra,
                config={"write_empty_chunks": True},
            )
            array[...] = values
        sizes = {name: _stored_bytes(temporary / name) for name in bundle.arrays}
        group.update_attributes(bundle.attrs | {VERSION: FORMAT_VERSION, "arrays": sizes})
        zarr.consolidate_metadata(temporary)


def own_attrs(path: Path) -> dict[str, Any]:
    """The attributes of one of our stores; empty for anything else."""
    for file, key in ((".zattrs", None), ("zarr.json", "attributes")):
        try:
            found = json.loads((path / file).read_bytes())
            attrs: dict[str, Any] = found[key] if key else found
            return attrs if KIND in attrs else {}
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return {}


def read_store(path: Path, only: tuple[str, ...] | None = None) -> Bundle:
    """Read a store, or `only` some arrays, and refuse one that is damaged or from the future."""
    with about(path):
        attrs = own_attrs(path)
        require(attrs, "this is not an unprism store, or its attributes are damaged")
        version = attrs.get(VERSION, FORMAT_VERSION)
        require(
            isinstance(version, int) and version <= FORMAT_VERSION,
            f"its format version is {version}, and this unprism reads up to {FORMAT_VERSION}; "
            "upgrade unprism",
        )
        try:
            arrays = {
                name: (dimensions(array) or (), _whole(name, array))
                for name, array in zarr.open_group(path, mode="r").arrays()
                if only is None or name in only
            }
        except InputError:
            raise
        except Exception as error:  # each codec has its own exceptions
            raise InputError(f"the store is damaged: {error}") from error
    return Bundle(arrays, attrs)


def check_store(path: Path) -> None:
    """Notice a missing or truncated chunk from file sizes alone, without reading the arrays."""
    attrs = own_attrs(path)
    sizes = {name: _stored_bytes(path / name) for name in attrs.get("arrays", ())}
    require(attrs and sizes == attrs.get("arrays"), f"{path}: the store is damaged")


def verify_store(path: Path) -> None:
    """Notice any changed byte in a store that `write_store` wrote, without building its arrays."""
    check_store(path)
    try:
        for name in own_attrs(path)["arrays"]:
            for chunk in _chunks(path / name):
                CHECKSUM.decode(chunk.read_bytes())
        # Metadata has no checksum, but the store holds it twice.
        for name, copy in json.loads((path / ".zmetadata").read_bytes())["metadata"].items():
            require(json.loads((path / name).read_bytes()) == copy, f"{name} was changed")
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        raise InputError(f"{path}: the store is damaged") from error


def _chunks(array: Path) -> Iterator[Path]:
    return array.glob("[0-9]*")


def _stored_bytes(array: Path) -> int:
    return sum(chunk.stat().st_size for chunk in _chunks(array))


def _whole(name: str, array: Any) -> Any:
    check_size(array.shape)
    # Zarr would read a missing chunk as zeros, without a word.
    require(
        not array.size or array.nchunks_initialized == array.nchunks,
        f"the store is damaged: a chunk of {name!r} is missing",
    )
    return np.asarray(array[...])


def dimensions(array: Any) -> tuple[str, ...] | None:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(names) if names else None
