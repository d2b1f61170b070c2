"""Settings to and from plain data, as configs, `--set` and stored attributes hold them."""

import dataclasses
import difflib
import os
import warnings
from collections.abc import Hashable, Iterable, Mapping
from functools import cache
from typing import Any, Literal, TypeVar, cast, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from unprism import lookup
from unprism.errors import InputError, about, require
from unprism.priors import networks, regularizers
from unprism.priors.basis import Subspace
from unprism.priors.regularizers.plugin import Plugin
from unprism.solvers import PRESETS, VIDEO_PRESETS, Gap, NetworkAlone, Settings
from unprism.solvers.methods import METHODS

T = TypeVar("T")
# The keys that name a class: the package that holds ours, and what any such class implements.
COMPONENTS = {
    "prior": (regularizers.__name__, regularizers.Regularizer),
    "network": (networks.__name__, networks.Architecture),
}
METHOD_NAMES = {kind: name for name, kind in METHODS.items()}
STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)


def resolve(
    preset: str = "default", overrides: Mapping[str, Any] | None = None, video: bool = False
) -> Settings:
    """A preset with some parameters changed; keys may nest, or be dotted as in `fit.rho`."""
    require(preset.lower() in PRESETS, f"there is no preset {preset!r}; use {', '.join(PRESETS)}")
    base, changes = (VIDEO_PRESETS if video else PRESETS)[preset.lower()], nest(overrides or {})
    any_method = [name for kind in METHODS.values() for name in _names(kind)]
    require_known(changes, dict.fromkeys(["method", "inner", *any_method]))
    for name in changes.keys() & {*COMPONENTS, "subspace"}:
        with about(name):
            changes[name] = _optional_part(name, changes[name], getattr(base, name, None))

    method = _method(vars(base) | changes, type(base))
    used = _names(METHODS[method])
    choosing = {"method", "inner", "prior", "network", "result", "steps"}
    if unused := sorted(changes.keys() - {*used, *choosing}):
        warnings.warn(f"the method {method} has no use for {', '.join(unused)}", stacklevel=2)
    return build(METHODS[method], {name: changes[name] for name in used if name in changes}, base)


def _method(values: dict[str, Any], base: type[Settings]) -> str:
    """The method that is named, or else the one that these parameters describe."""
    network, prior = values.get("network"), values.get("prior")
    inner = str(values.get("inner", "gap" if base is Gap else "admm")).lower()
    require(inner in ("admm", "gap"), f"inner must be admm or gap, not {inner!r}")
    no_inner_loop = str(values.get("steps", 0 if base is NetworkAlone else None)) == "0"
    if "method" in values:
        method = str(values["method"]).lower()
        require(method in METHODS, f"method must be one of {', '.join(METHODS)}, not {method!r}")
    elif inner == "gap":
        require(not network, "GAP cannot be joined with a network; add `network: none`")
        method = "gap"
    elif network:
        method = "network-alone" if no_inner_loop else "nested-admm"
    else:
        method = "inner-admm"
    if method in ("gap", "inner-admm"):
        require(prior, "a solve without a network needs a prior, such as `prior: tiles`")
        wanted = str(values.get("result", "x")).lower()
        require(wanted == "x", f"`result: {wanted}` needs a network, and this solve has none")
    else:
        require(network, f"the method {method} needs a network, such as `network: small-unet`")
    return method


def _optional_part(name: str, value: Any, current: Any) -> Any:
    if str(value).lower() == "none":
        return None
    if name == "subspace":
        return build(Subspace, value, current)
    package, protocol = COMPONENTS[name]
    if isinstance(value, protocol):
        return value
    if name == "prior" and callable(value):
        return Plugin(value)
    options = _as_mapping(value)
    wanted = options.pop("name", None)
    require(wanted or current, f"the preset has no {name} to change; give its name too")
    kind = lookup.find(str(wanted), package) if wanted else type(current)
    require(
        dataclasses.is_dataclass(kind) and issubclass(kind, protocol),
        f"{wanted!r} is not a {name}; for a denoising function, use name: plugin",
    )
    return build(kind, options, current if type(current) is kind else None)


def build(kind: type[T], values: Any, base: Any = None) -> T:
    """A dataclass from a mapping, checked and coerced; what is not given comes from `base`."""
    if isinstance(values, kind):
        return values
    values = {} if values is None else values
    require(isinstance(values, Mapping), f"expected keys and values, not {values!r}")
    hints, adapter = _schema(cast(Hashable, kind))
    values = nest(values)
    require_known(values, _names(kind))
    given = {name: getattr(base, name) for name in _names(kind) if hasattr(base, name)}
    for name, value in values.items():
        if dataclasses.is_dataclass(hints[name]):
            with about(name):
                value = build(hints[name], value, given.get(name))
        elif get_origin(hints[name]) is Literal and isinstance(value, str):
            value = value.lower()
        given[name] = value
    try:
        return adapter.validate_python([given])[0]
    except ValidationError as error:
        raise InputError(_explain(error)) from error


def _names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


@cache
def _schema(kind: Any) -> tuple[dict[str, Any], TypeAdapter[list[Any]]]:
    # A dataclass takes no config from outside, but it inherits that of a list.
    return get_type_hints(kind), TypeAdapter(list[kind], config=STRICT)


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["type"] == "value_error":  # from a dataclass's own checks
        return str(first["ctx"]["error"])
    if first["type"] == "missing" and len(first["loc"]) == 2:
        return f"the key {first['loc'][1]!r} is missing"
    return f"{first['loc'][1]}: {first['msg'].lower()}, not {first['input']!r}"


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys as nested ones, in lower case."""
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


def describe(value: Any) -> Any:
    """Plain data that `resolve` turns back into the same settings."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, tuple | list):
        return [describe(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    plain = {"method": METHOD_NAMES[type(value)]} if isinstance(value, Settings) else {}
    for package, protocol in COMPONENTS.values():
        if isinstance(value, protocol):
            plain["name"] = lookup.name_of(type(value), package)
    if dataclasses.is_dataclass(value):
        return plain | {name: describe(getattr(value, name)) for name in _names(value)}
    return plain or lookup.name_of(value, regularizers.__name__)
