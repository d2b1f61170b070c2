"""The config file as checked values. config/config.yaml explains each key."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, Literal, TypeVar

from unprism.api.inputs import gather
from unprism.errors import about, require
from unprism.io.text import parse_yaml, read_text
from unprism.limits import MAX_RUNS
from unprism.metrics import Convention
from unprism.optics import Geometry, Noise
from unprism.parameters import build, flatten, nest, require_known, resolve
from unprism.scenes.prepare import Preparation
from unprism.solvers import Settings

T = TypeVar("T")


@dataclass(frozen=True)
class Files:
    scenes: str | tuple[str, ...] = ()
    snapshots: str | tuple[str, ...] = ()
    variable: str | None = None
    band_axis: int | None = None
    size: int = 192
    mask: str | None = None
    mask_variable: str | None = None
    mask_band_axis: int | None = None
    dark: str | None = None
    saturation: float | None = None

    def __post_init__(self) -> None:
        require(bool(self.scenes) != bool(self.snapshots), "give either scenes or snapshots")
        require(self.size >= 16, "size must be at least 16")


@dataclass(frozen=True)
class Dataset:
    files: Files
    preparation: Preparation
    geometry: Geometry


@dataclass(frozen=True)
class Mask:
    path: str | None = None
    variable: str | None = None
    band_axis: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class Declared:
    declare: bool = True


@dataclass(frozen=True)
class Method:
    """A preset with its changes, or the pattern of another program's `cubes`."""

    preset: str = ""
    settings: Settings | None = None
    cubes: str | None = None
    variable: str | None = None
    band_axis: int | None = None


@dataclass(frozen=True)
class Options:
    seeds: tuple[int, ...] = (0,)
    convention: Convention = "float"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        seeds = self.seeds
        require(seeds and len(set(seeds)) == len(seeds), "seeds must list different numbers")
        require(all(0 <= seed < 2**32 for seed in seeds), "seeds must lie between 0 and 2^32 - 1")
        require(self.threads == "auto" or self.threads >= 1, "threads must be auto or at least 1")


@dataclass(frozen=True)
class Config:
    datasets: dict[str, Dataset]
    masks: dict[str, Mask]
    noise: dict[str, tuple[Noise, bool]]
    methods: dict[str, Method]
    options: Options


SECTIONS = ("datasets", "masks", "optics", "noise", "methods")
CAPTURE_KEYS = ("mask", "mask_variable", "mask_band_axis", "dark", "saturation")


def load_config(path: Path, changes: Mapping[str, Any] | None = None) -> Config:
    with about(path):
        given = _keys(parse_yaml(read_text(path))) | _keys(changes)
        require_known(given, [*SECTIONS, *_names(Options)])
        with about("optics"):
            geometry = _geometry(given.get("optics"))
        datasets = _named(given, "datasets", lambda values: _dataset(values, geometry), {})
        require(datasets, "datasets: name at least one")
        video = {dataset.geometry.is_video for dataset in datasets.values()}
        require(len(video) == 1, "datasets: video has presets of its own, so give it its own study")
        methods = _named(given, "methods", lambda v: _methods(v, any(video)), {"default": {}})
        return Config(
            datasets,
            _named(given, "masks", _mask, {"random": {}}),
            _named(given, "noise", _noise, {"clean": {}}),
            {
                name + end: method
                for name, swept in methods.items()
                for end, method in swept.items()
            },
            build(Options, {key: value for key, value in given.items() if key not in SECTIONS}),
        )


def _names(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]


def _keys(values: Any) -> dict[str, Any]:
    require(
        values is None or isinstance(values, Mapping), f"expected keys and values, not {values!r}"
    )
    return {str(key).lower(): value for key, value in (values or {}).items()}


def _named(
    given: dict[str, Any], section: str, parse: Callable[[Any], T], default: dict[str, Any]
) -> dict[str, T]:
    entries, parsed = given.get(section) or default, {}
    require(isinstance(entries, Mapping), f"{section}: expected names with their keys and values")
    for name, values in entries.items():
        with about(f"{section}.{name}"):
            parsed[str(name)] = parse(values)
    return parsed


def _geometry(values: Any, base: Geometry | None = None) -> Geometry:
    require_known(values := _keys(values), _names(Geometry))
    return gather(Geometry, values, base)


def _dataset(values: Any, geometry: Geometry) -> Dataset:
    values = _keys(values)
    require_known(values, [*_names(Files), *_names(Preparation), "optics"])
    files = gather(Files, values)
    foreign = ("size", "crop", "bin", "resample", "normalize") if files.snapshots else CAPTURE_KEYS
    for key in foreign:
        require(
            key not in values,
            f"{key} does not apply to {'snapshots' if files.snapshots else 'scenes'}",
        )
    return Dataset(files, gather(Preparation, values), _geometry(values.get("optics"), geometry))


def _mask(values: Any) -> Mask:
    return build(Mask, {"path": values} if isinstance(values, str) else values)


def _noise(values: Any) -> tuple[Noise, bool]:
    require_known(values := _keys(values), [*_names(Noise), "declare"])
    return gather(Noise, values), gather(Declared, values).declare


def _methods(values: Any, video: bool) -> dict[str, Method]:
    """The entry's methods, by what each adds to its name: one, or one for each point of a sweep."""
    values = _keys({"preset": values} if isinstance(values, str) else values)
    if "cubes" in values:
        require_known(values, ("cubes", "variable", "band_axis"))
        require("{scene}" in str(values["cubes"]), "cubes must contain {scene}")
        return {"": gather(Method, values)}
    require_known(nest(values), ["preset", "sweep", "cubes", *set(_names(Settings)) - {"seed"}])
    preset, sweep = (
        str(values.pop("preset", "default")).lower(),
        flatten(_keys(values.pop("sweep", None))),
    )
    require("seed" not in sweep, "sweep: list seeds under the top-level key seeds")
    for key, points in sweep.items():
        require(points and isinstance(points, list), f"sweep: {key} needs a list of values")
    require(
        prod(map(len, sweep.values())) <= MAX_RUNS,
        f"the sweep is past the limit of {MAX_RUNS} runs",
    )
    methods = {}
    for point in product(*sweep.values()):
        changes = dict(zip(sweep, point, strict=True))
        label = "".join(f" {key}={value}" for key, value in changes.items())
        methods[label] = Method(preset, resolve(preset, flatten(nest(values)) | changes, video))
    return methods
