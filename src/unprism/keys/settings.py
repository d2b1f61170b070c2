"""What tells one method from another: its values, the code behind them, and the files they name."""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, Literal, get_origin

import numpy as np

from unprism.io.digests import file_digest
from unprism.keys.code import PACKAGE, code_key, module_file, source_key
from unprism.keys.hashing import key

SOLVER = "unprism.api.reconstruct"
# file.py:name or package.module:name
CODE_NAME = re.compile(r"(?P<place>.+\.py|[A-Za-z_]\w*(\.\w+)*):[A-Za-z_][\w.]*")


class Fingerprint:
    """Walks any settings, a user's own dataclasses included.

    `texts` are the values that may name a file or folder. `modules` has a key for the code of each
    class or function, and `plug_ins` are the source files of those that are not unprism's.
    `complete` is false if some value cannot be told from another of its kind, such as a closure.
    """

    def __init__(self, settings: object) -> None:
        self.complete = True
        self.texts: list[str | PurePath] = []
        self.plug_ins: list[Path] = []
        self.modules: dict[str, str | None] = {}
        self._values = self._plain(settings)

    def key(self, digest: Callable[[Path], str] = file_digest) -> str:
        files = [[digest(file) for file in named_files(text)] for text in self.texts]
        return key(self._values, sorted(filter(None, self.modules.values())), files)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return [self._class_name(type(value)), value.name]
        if isinstance(value, str | PurePath):
            self.texts.append(value)
            if named := CODE_NAME.fullmatch(str(value)):
                self._add_code(named["place"])
            return str(value)
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return value
        if isinstance(value, tuple | list):
            return [self._plain(item) for item in value]
        if isinstance(value, set | frozenset):
            return [self._plain(item) for item in sorted(value, key=repr)]
        if isinstance(value, Mapping):
            return [self._plain(item) for item in value.items()]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {field.name: self._field(value, field) for field in dataclasses.fields(value)}
            return [self._class_name(type(value)), fields]
        self.complete = False
        return self._class_name(type(value))

    def _field(self, owner: object, field: dataclasses.Field[Any]) -> Any:
        value = getattr(owner, field.name, None)
        is_choice = get_origin(field.type) is Literal  # a word, even if a folder has its name
        return str(value) if is_choice else self._plain(value)

    def _class_name(self, kind: type) -> str:
        self._add_code(kind.__module__)
        if "<locals>" in kind.__qualname__:  # it may use any variable of the function around it
            self.complete = False
        return f"{kind.__module__}:{kind.__qualname__}"

    def _add_code(self, place: str) -> None:
        if place in self.modules:
            return
        file = Path(place) if place.endswith(".py") else module_file(place)
        if file is None or not file.is_file():
            self.modules[place], self.complete = None, False
        elif file.is_relative_to(PACKAGE) and not place.endswith(".py"):
            self.modules[place] = code_key(place)
        else:
            self.modules[place] = source_key(file)
            self.plug_ins.append(file)


def named_files(text: str | PurePath) -> list[Path]:
    """The file that a value names, or the files of the folder that it names."""
    path = Path(os.path.expanduser(text))
    if os.path.isfile(path):
        return [path]
    # The working folder holds the results themselves.
    if not os.path.isdir(path) or Path.cwd().is_relative_to(path.resolve()):
        return []
    return sorted(file for file in path.rglob("*") if file.is_file())


def settings_key(settings: object) -> str | None:
    """A key for a solve's settings and code. None if they cannot be told from others."""
    fingerprint = Fingerprint(settings)
    return key(fingerprint.key(), code_key(SOLVER)) if fingerprint.complete else None
