"""The config file as checked values. config/config.yaml explains each key."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    JsonValue,
    PlainValidator,
    ValidationError,
    field_validator,
    model_validator,
)

from unprism.api.bench_errors import BenchErrors
from unprism.api.geometry import GeometryRequest
from unprism.api.inputs import gather
from unprism.api.simulated_views import MoreViews
from unprism.errors import InputError, about, require
from unprism.io.text import MAX_NESTING, TOO_DEEP, parse_yaml, read_text
from unprism.limits import MAX_RUNS, check_shot_count
from unprism.metrics import Convention
from unprism.optics import Noise
from unprism.parameters import flatten, nest, require_known
from unprism.scenes.prepare import Preparation

SCENE_KEYS = ("size", "crop", "bin", "resample", "normalize")
SNAPSHOT_KEYS = ("mask", "mask_variable", "mask_band_axis", "dark", "saturation", "camera")
VIEW_KEYS = ("also", "side", "response")
DEFAULT_ENTRIES: dict[str, Any] = {
    "datasets": {},
    "masks": {"random": {}},
    "noise": {"clean": {}},
    "methods": {"default": {}},
}


def _standard_key(key: object) -> str:
    return str(key).lower().replace("-", "_")


def _standard_keys(values: Any) -> dict[str, Any]:
    """Keys ignore letter case, so two spellings of one are a repeated key."""
    values = {} if values is None else values
    require(isinstance(values, Mapping), f"expected keys and values, not {values!r}")
    _require_once((_standard_key(key), key) for key in values)
    return {_standard_key(key): value for key, value in values.items()}


def _require_once(keys: Iterator[tuple[str, object]]) -> None:
    """Takes each key with the way that it was spelt."""
    seen: dict[str, object] = {}
    for key, spelling in keys:
        require(key not in seen, f"{seen.get(key)!r} and {spelling!r} are the same key; keep one")
        seen[key] = spelling


def _field_names(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]


def _given_optics(values: Any) -> dict[str, Any]:
    """Only the keys that were given, so that the others can come from a snapshot's record."""
    given = {key: value for key, value in _standard_keys(values).items() if value is not None}
    require_known(given, _field_names(GeometryRequest))
    checked = gather(GeometryRequest, given)
    return {key: getattr(checked, key) for key in given}


def _names_as_text(entries: Any) -> dict[str, Any]:
    require(isinstance(entries, Mapping), "expected names with their keys and values")
    _require_once((str(name), name) for name in entries)
    return {str(name): values for name, values in entries.items()}


def _all_different(seeds: tuple[int, ...]) -> tuple[int, ...]:
    require(seeds and len(set(seeds)) == len(seeds), "they must be a list of different numbers")
    return seeds


AnyCase = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)
Named = BeforeValidator(_names_as_text)
Optics = Annotated[dict[str, Any], BeforeValidator(_given_optics)]
Patterns = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Section(BaseModel):
    """Keys with their values. A key without a value counts as not given."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, values: Any) -> dict[str, Any]:
        values = _standard_keys(cls.expand_shorthand(values))
        require_known(values, cls.known_keys())
        return cls.group_keys({key: value for key, value in values.items() if value is not None})

    @classmethod
    def expand_shorthand(cls, values: Any) -> Any:
        return values

    @classmethod
    def known_keys(cls) -> list[str]:
        return list(cls.model_fields)

    @classmethod
    def group_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        return values


class Files(Section):
    """Scenes and their camera. The keys of `preparation` stand beside the others in the file."""

    scenes: Patterns = ()
    variable: str | None = None
    band_axis: int | None = None
    size: int = Field(192, ge=16)
    mask: str | None = None
    mask_variable: str | None = None
    mask_band_axis: int | None = None
    optics: Optics = {}
    preparation: InstanceOf[Preparation]

    @classmethod
    def known_keys(cls) -> list[str]:
        own = [name for name in cls.model_fields if name != "preparation"]
        return own + _field_names(Preparation)

    @classmethod
    def group_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        own = {key: value for key, value in values.items() if key in cls.model_fields}
        return own | {"preparation": gather(Preparation, values)}


class Dataset(Files):
    snapshots: Patterns = ()
    dark: str | None = None
    camera: str | None = None
    saturation: float | None = None
    also: tuple[tuple[str, str], ...] = ()
    side: str | None = None
    response: str | None = None

    @classmethod
    def group_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        captured = bool(values.get("snapshots"))
        require(bool(values.get("scenes")) != captured, "give either scenes or snapshots")
        kind, misplaced = ("snapshots", SCENE_KEYS) if captured else ("scenes", SNAPSHOT_KEYS)
        for key in misplaced:
            require(key not in values, f"{key} does not apply to {kind}")
        for key in () if captured else VIEW_KEYS:
            require(key not in values, f"{key} is for snapshots; give shots or side under noise")
        for key in ("mask", "optics") if "camera" in values else ():
            require(key not in values, f"the camera file holds the {key}; leave out that key")
        return super().group_keys(values)

    @model_validator(mode="after")
    def _views_fit(self) -> Self:
        check_shot_count(1 + len(self.also))
        require(not (self.also and self.camera), "a camera file has one mask, so it takes no also")
        return self


class Mask(Section):
    """A file, or without one the seed of a random mask."""

    path: str | None = None
    variable: str | None = None
    band_axis: int | None = None
    seed: Seed = 0

    @classmethod
    def expand_shorthand(cls, values: Any) -> Any:
        return {"path": values} if isinstance(values, str) else values


class NoiseLevel(Section):
    """The keys of the first three stand beside `declare`, which tells the solver the level."""

    noise: InstanceOf[Noise]
    bench: InstanceOf[BenchErrors]
    views: InstanceOf[MoreViews]
    declare: bool = True

    @classmethod
    def known_keys(cls) -> list[str]:
        return [
            *_field_names(Noise),
            *_field_names(BenchErrors),
            *_field_names(MoreViews),
            "declare",
        ]

    @classmethod
    def group_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        parts = {"noise": gather(Noise, values), "bench": gather(BenchErrors, values)}
        return parts | {"views": gather(MoreViews, values), "declare": values.get("declare", True)}


class TrainingEntry(Files):
    """The options of `unprism train`."""

    start: str | None = None
    updates: int | None = Field(None, ge=1)
    seed: Seed = 0

    @classmethod
    def known_keys(cls) -> list[str]:
        return [name for name in super().known_keys() if name != "normalize"]


class FunctionMethod(Section):
    """A researcher's own method. `options` are the function's keywords."""

    function: str
    options: dict[str, JsonValue] = {}

    @model_validator(mode="after")
    def _names_code(self) -> Self:
        require(":" in self.function, "function must be file.py:name or package.module:name")
        return self


class ExternalMethod(Section):
    """Cubes that another program made. `scale` takes them to the scene's units."""

    cubes: str
    scale: float | None = Field(None, gt=0)
    variable: str | None = None
    band_axis: int | None = None

    @model_validator(mode="after")
    def _names_each_scene(self) -> Self:
        require("{scene}" in self.cubes, "cubes must contain {scene}")
        return self


@dataclass(frozen=True)
class PresetMethod:
    """A preset with changes by dotted key. The plan checks them, once it knows what is video."""

    preset: str
    changes: dict[str, Any]


Method = PresetMethod | ExternalMethod | FunctionMethod


def _swept_methods(values: Any) -> dict[str, Method]:
    """One method for each point of an entry's sweep, by what the point adds to the entry's name."""
    given = {"preset": values} if isinstance(values, str) else values
    values = _standard_keys(given)
    if "cubes" in values:
        return {"": ExternalMethod.model_validate(values)}
    if "function" in values:
        return {"": FunctionMethod.model_validate(values)}
    _require_once(_dotted_keys(given or {}))
    preset = str(values.pop("preset", "default")).lower()
    with about("sweep"):
        sweep = flatten(_standard_keys(values.pop("sweep", None)))
        for key, points in sweep.items():
            require(points and isinstance(points, list), f"{key} needs a list of values")
            require(len(set(map(str, points))) == len(points), f"{key} lists a value twice")
        count = prod(len(points) for points in sweep.values())
        require(count <= MAX_RUNS, f"it is past the limit of {MAX_RUNS:,} runs")
    require("seed" not in values | sweep, "list seeds under the top-level key seeds")
    fixed, methods = flatten(nest(values)), dict[str, Method]()
    for point in product(*sweep.values()):
        swept = dict(zip(sweep, point, strict=True))
        suffix = "".join(f" {key}={value}" for key, value in swept.items())
        methods[suffix] = PresetMethod(preset, fixed | swept)
    return methods


def _dotted_keys(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        spelling = f"{prefix}{key}"
        require(spelling.count(".") < MAX_NESTING, TOO_DEEP)
        if isinstance(value, Mapping):
            yield from _dotted_keys(value, f"{spelling}.")
        else:  # `prior: tv` is short for `prior.name: tv`
            yield _standard_key(spelling).removesuffix(".name"), spelling


class Config(Section):
    """Once checked, `methods` has an entry for each point of each sweep."""

    datasets: Annotated[dict[str, Dataset], Named]
    masks: Annotated[dict[str, Mask], Named]
    optics: Optics = {}
    noise: Annotated[dict[str, NoiseLevel], Named]
    methods: Annotated[dict[str, Annotated[Any, PlainValidator(_swept_methods)]], Named]
    trainings: Annotated[dict[str, TrainingEntry], Named] = {}
    seeds: Annotated[tuple[Seed, ...], AfterValidator(_all_different)] = (0,)
    convention: Annotated[Convention, AnyCase] = "float"
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    threads: Annotated[int | Literal["auto"], AnyCase] = "auto"

    @classmethod
    def group_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        return DEFAULT_ENTRIES | {key: value for key, value in values.items() if value != {}}

    @field_validator("datasets")
    @classmethod
    def _at_least_one(cls, datasets: dict[str, Dataset]) -> dict[str, Dataset]:
        require(datasets, "name at least one")
        return datasets

    @field_validator("methods")
    @classmethod
    def _one_for_each_point(cls, entries: dict[str, dict[str, Method]]) -> dict[str, Method]:
        methods: dict[str, Method] = {}
        for entry, points in entries.items():
            for suffix, method in points.items():
                require(entry + suffix not in methods, f"two are named {entry + suffix!r}")
                methods[entry + suffix] = method
        return methods

    @field_validator("threads")
    @classmethod
    def _positive(cls, threads: int | str) -> int | str:
        require(isinstance(threads, str) or threads >= 1, "it must be auto or at least 1")
        return threads

    def optics_of(self, dataset: Dataset) -> dict[str, Any]:
        return {} if dataset.camera else self.optics | dataset.optics


@dataclass(frozen=True)
class ConfigFile:
    """`data` is the file's content with the command line's changes, as it was read."""

    path: Path
    data: dict[str, Any]
    config: Config


def load_config(path: Path, changes: Mapping[str, Any] | None = None) -> ConfigFile:
    with about(path):
        data = _standard_keys(parse_yaml(read_text(path))) | _standard_keys(changes)
        try:
            return ConfigFile(path, data, Config.model_validate(data))
        except ValidationError as error:
            raise InputError(_first_problem(error)) from error


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"])
    else:
        cause = f"{problem['msg'].lower()}, not {problem['input']!r}"
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {cause}" if place else cause
