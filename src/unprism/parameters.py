"""Settings to and from plain data, as configs, `--set` and stored attributes hold them."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal, TypeVar, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from unprism import lookup
from unprism.errors import InputError, about, require
from unprism.priors import networks, regularizers
from unprism.priors.basis import Subspace
from unprism.priors.regularizers.plugin import Plugin
from unprism.solvers import PRESETS, VIDEO_PRESETS, Settings

T = TypeVar("T")
COMPONENTS = {
    "prior": (regularizers.__name__, regularizers.Regularizer),
    "network": (networks.__name__, networks.Architecture),
}


def resolve(
    preset: str = "default", overrides: Mapping[str, Any] | None = None, video: bool = False
) -> Settings:
    """A preset with some parameters changed; keys may nest, or be dotted as in `fit.rho`."""
    require(preset.lower() in PRESETS, f"there is no preset {preset!r}; use {', '.join(PRESETS)}")
    return build(
        Settings, nest(overrides or {}), (VIDEO_PRESETS if video else PRESETS)[preset.lower()]
    )


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for dotted, value in flat.items():
        key, _, rest = str(dotted).lower().replace("-", "_").partition(".")
        value = {rest: value} if rest else value
        if key in nested and (isinstance(value, Mapping) or isinstance(nested[key], Mapping)):
            value = _as_mapping(nested[key]) | _as_mapping(value)
        nested[key] = nest(value) if isinstance(value, Mapping) else value
    return nested


def _as_mapping(value: Any) -> dict[str, Any]:
    return dict(value) if isinstance(value, Mapping) else {"name": value}


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        inner = flatten(value) if isinstance(value, Mapping) else None
        flat |= {f"{key}.{k}": v for k, v in inner.items()} if inner else {key: value}
    return flat


def require_known(keys: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(key, known, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
            raise InputError(f"unknown key {key!r}; {hint}")


def build(kind: type[T], values: Any, base: T | None = None) -> T:
    """A dataclass from a mapping, checked and coerced; what is not given comes from `base`."""
    if isinstance(values, kind):
        return values
    values = {} if values is None else values
    require(isinstance(values, Mapping), f"expected keys and values, not {values!r}")
    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    hints, values = get_type_hints(kind), nest(values)
    require_known(values, fields)
    given = {name: getattr(base, name) for name in fields} if base else {}
    for name, value in values.items():
        with about(name):
            given[name] = _value(kind is Settings and name, hints[name], value, given.get(name))
    for name, field in fields.items():
        optional = (field.default, field.default_factory) != (dataclasses.MISSING,) * 2
        require(optional or name in given, f"the key {name!r} is missing")
    return kind(**given)


def _value(setting: str | bool, hint: Any, value: Any, current: Any) -> Any:
    if setting in (*COMPONENTS, "subspace") and str(value).lower() == "none":
        return None
    if setting in COMPONENTS:
        return _component(str(setting), value, current)
    kind = Subspace if setting == "subspace" else hint
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return build(kind, value, current)
    if get_origin(hint) is Literal and isinstance(value, str):
        value = value.lower()
    try:
        return _adapter(hint).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{error.errors()[0]['msg'].lower()}, not {value!r}") from error


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False))


def _component(setting: str, value: Any, current: Any) -> Any:
    package, protocol = COMPONENTS[setting]
    if isinstance(value, protocol):
        return value
    if setting == "prior" and callable(value):
        return Plugin(value)
    options = _as_mapping(value)
    name = options.pop("name", None)
    require(name or current, f"give the {setting}'s name")
    kind = lookup.find(str(name), package) if name else type(current)
    require(
        dataclasses.is_dataclass(kind) and issubclass(kind, protocol),
        f"{name!r} is not a {setting}; for a denoising function, use name: plugin",
    )
    return build(kind, options, current if type(current) is kind else None)


def describe(value: Any) -> Any:
    """Plain data that `resolve` turns back into the same settings."""
    if isinstance(value, tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    plain = {}
    for package, protocol in COMPONENTS.values():
        if isinstance(value, protocol):
            plain["name"] = lookup.name_of(type(value), package)
    if dataclasses.is_dataclass(value):
        return plain | {f.name: describe(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return plain or lookup.name_of(value, regularizers.__name__)
