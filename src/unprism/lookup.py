"""Finds a regularizer, network or optical system from its name."""

import importlib
import pkgutil
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from unprism.errors import InputError, require


def choices(package: str) -> list[str]:
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return sorted(module.name.replace("_", "-") for module in modules)


def find(name: str, package: str) -> Any:
    """`small-unet` is the class SmallUnet in the package's file small_unet.py.

    `some.module:thing` and `some/file.py:thing` name code of the user's own.
    """
    place, _, attribute = name.rpartition(":")
    if not place:
        known = choices(package)
        require(name in known, f"{name!r} is not one of {', '.join(known)}, nor module:name")
        place, attribute = f"{package}.{name.replace('-', '_')}", name.title().replace("-", "")
    try:
        if place.endswith(".py"):
            return getattr(_execute(place, Path(place).read_bytes()), attribute)
        return pkgutil.resolve_name(f"{place}:{attribute}")
    except (ImportError, OSError, AttributeError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot load {name!r}: {error}") from error


# Not by `import`, whose cached bytecode misses an edit made within the same second.
@cache  # a plug-in may load a model as it is run
def _execute(place: str, source: bytes) -> ModuleType:
    module = ModuleType(place)
    module.__file__ = place
    sys.modules[place] = module  # dataclasses look their module up while it runs
    exec(compile(source, place, "exec"), module.__dict__)
    return module


def name_of(thing: Any, package: str) -> str:
    """The name under which `find` finds this class or function."""
    module: str = getattr(thing, "__module__", type(thing).__module__)
    if module.startswith(package + "."):
        return module.removeprefix(package + ".").replace("_", "-")
    return f"{module}:{getattr(thing, '__qualname__', type(thing).__qualname__)}"
