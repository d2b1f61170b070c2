"""unprism's own Zarr stores. docs/stores.md gives the layouts."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unprism.errors import InputError, about, require
from unprism.io.atomic import staged
from unprism.limits import check_size

# xarray and zarr take a quarter of a second each to import, so only what uses them does.
if TYPE_CHECKING:
    import xarray

FORMAT_VERSION = 2
KIND, VERSION = "unprism_kind", "unprism_format"
# Codecs take at most 2 GB at once. Beyond this an array is cut along its first axis.
CHUNK_BYTES = 2**28


def write_store(path: Path, dataset: "xarray.Dataset") -> None:
    import numcodecs
    import zarr

    # Noisy floats barely compress, so the only codec is one that catches a damaged chunk.
    layout = {"compressors": numcodecs.CRC32(), "_FillValue": None}
    encoding = {name: layout | {"chunks": _chunk_shape(v)} for name, v in dataset.variables.items()}
    with staged(path) as temporary:
        dataset.to_zarr(
            temporary, zarr_format=2, encoding=encoding, write_empty_chunks=True, consolidated=False
        )
        sizes = {name: _stored_bytes(temporary / str(name)) for name in dataset.variables}
        zarr.open_group(temporary).update_attributes({VERSION: FORMAT_VERSION, "arrays": sizes})
        zarr.consolidate_metadata(temporary)


def _chunk_shape(variable: "xarray.Variable") -> tuple[int, ...]:
    sizes = [max(size, 1) for size in variable.shape]
    if sizes:
        sizes[0] = max(1, sizes[0] // (1 + variable.nbytes // CHUNK_BYTES))
    return tuple(sizes)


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


def read_store(path: Path) -> "xarray.Dataset":
    """All of a store that `write_store` wrote, in memory."""
    import xarray

    with about(path):
        require_whole(path)
        with errors_as_damage():
            dataset = xarray.open_zarr(path, chunks=None, consolidated=True, mask_and_scale=False)
            return dataset.load().drop_encoding()


def require_whole(path: Path) -> None:
    """Refuse a store that is not ours, is from the future, or lacks a chunk."""
    import zarr

    attrs = own_attrs(path)
    require(attrs, "this is not an unprism store, or its attributes are damaged")
    version = attrs.get(VERSION, FORMAT_VERSION)
    require(
        isinstance(version, int) and version <= FORMAT_VERSION,
        f"its format version is {version}, and this unprism reads up to {FORMAT_VERSION}; "
        "upgrade unprism",
    )
    with errors_as_damage():
        for name, array in zarr.open_group(path, mode="r").arrays():
            check_size(array.shape)
            # Zarr would read a missing chunk as zeros, without a word. Other writers, such as
            # xarray, declare a fill value and leave out the chunks that hold only that.
            if array.size and array.fill_value is None:
                require(
                    array.nchunks_initialized == array.nchunks,
                    f"the store is damaged: a chunk of {name!r} is missing",
                )


@contextmanager
def errors_as_damage() -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each codec has its own exceptions
        raise InputError(f"the store is damaged: {error}") from error


def check_store(path: Path) -> None:
    """Notice a missing or truncated chunk from file sizes alone, without reading the arrays."""
    attrs = own_attrs(path)
    sizes = {name: _stored_bytes(path / name) for name in attrs.get("arrays", ())}
    require(attrs and sizes == attrs.get("arrays"), f"{path}: the store is damaged")


def verify_store(path: Path) -> None:
    """Notice any changed byte in a store that `write_store` wrote, without building its arrays."""
    import numcodecs

    check_store(path)
    try:
        for name in own_attrs(path)["arrays"]:
            for chunk in _chunks(path / name):
                numcodecs.CRC32().decode(chunk.read_bytes())
        # Metadata has no checksum, but the store holds it twice.
        for name, copy in json.loads((path / ".zmetadata").read_bytes())["metadata"].items():
            require(json.loads((path / name).read_bytes()) == copy, f"{name} was changed")
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        raise InputError(f"{path}: the store is damaged") from error


def _chunks(array: Path) -> Iterator[Path]:
    return array.glob("[0-9]*")


def _stored_bytes(array: Path) -> int:
    return sum(chunk.stat().st_size for chunk in _chunks(array))
