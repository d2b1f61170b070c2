"""Finds the source and the package data that a module can reach, by reading its imports.

Their hash stands in for a version number, which someone could forget to raise. Nothing is run, so
an import inside a function counts as much as one at the top.
"""

import ast
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from unprism.io.digests import file_digest
from unprism.keys.hashing import key

T = TypeVar("T")
Place = TypeVar("Place", Path, str)
PACKAGE = Path(__file__).resolve().parents[1]
# As `import_module`, `resolve_name` and `importlib.resources` take it.
QUOTED_MODULE = re.compile(r"""["'](unprism(?:\.\w+)+)""")
DEFINITION = re.compile(r"^(def |class |@)", re.MULTILINE)
LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


@cache  # a process goes on running the code that it imported
def code_key(module: str) -> str:
    """A key for one of unprism's modules, with all that it imports and their package data."""
    file = module_file(module)
    if file is None:
        raise ModuleNotFoundError(f"there is no module {module}")
    return source_key(file)


def source_key(file: Path) -> str:
    """The same for any Python file. It does not depend on where the file is installed."""
    return key(sorted((found.name, _digest(found)) for found in code_files(file)))


def code_files(file: Path) -> set[Path]:
    """The file, all that it imports in turn except other libraries, and their package data."""
    file = Path(os.path.abspath(file))
    sources: set[Path] = set()
    waiting = [file, *(package / "__init__.py" for package in _packages_around(file))]
    while waiting:
        source = waiting.pop()
        if source not in sources:
            sources.add(source)
            waiting += _imported_files(source)
    packages = [source.parent for source in sources if source.name == "__init__.py"]
    return sources | {data for package in packages for data in _package_data(package)}


def module_file(module: str) -> Path | None:
    """The source of a module, or None if it has none, as in a notebook."""
    if module.partition(".")[0] == PACKAGE.name:
        return _source_at(os.path.join(PACKAGE.parent, *module.split(".")))
    if module in sys.modules:
        file = getattr(sys.modules[module], "__file__", None)
        return Path(file) if file and os.path.isfile(file) else None
    roots = _installed_roots(module.partition(".")[0])
    found = (_source_at(os.path.join(root, *module.split("."))) for root in roots)
    return next(filter(None, found), None)


def _cached_for_unprism(function: Callable[[Place], T]) -> Callable[[Place], T]:
    """The steps share most of unprism's files. A user's may be edited, so it is read anew."""
    cached = cache(function)
    return lambda file: cached(file) if _is_unprism(file) else function(file)


def _is_unprism(file: Path | str) -> bool:
    return str(file).startswith(f"{PACKAGE}{os.sep}")


@_cached_for_unprism
def _digest(file: Path) -> str:
    # Source is read as text, since git may change its line endings.
    return key(_read_source(file)) if file.suffix == ".py" else file_digest(file)


@_cached_for_unprism
def _imported_files(source: Path) -> set[Path]:
    places: set[str] = set()
    for level, module in _imports(_read_source(source) if source.suffix == ".py" else ""):
        names = module.split(".")
        if level:
            roots = list(source.parents[level - 1 : level])
        elif names[0] == PACKAGE.name:
            roots = [PACKAGE.parent]
        elif _is_unprism(source) or names[0] in sys.stdlib_module_names:
            roots = []
        else:
            roots = _plug_in_roots(source, names[0])
        for root in roots:
            # Importing a.b.c runs a and a.b too.
            places.update(os.path.join(root, *names[: count + 1]) for count in range(len(names)))
    return set(filter(None, map(_source_at, places)))


def _plug_in_roots(source: Path, top: str) -> list[Path]:
    """Where a user's file may find the module `top`, unless that is an installed library."""
    packages = _packages_around(source)
    if packages and packages[-1].name == top:
        return [packages[-1].parent]
    beside = packages[-1].parent if packages else source.parent
    roots = [beside, Path.cwd(), *_installed_roots(top)]
    return [root for root in roots if LIBRARY_FOLDERS.isdisjoint(root.parts)]


def _installed_roots(top: str) -> list[Path]:
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # a module that was made by hand, such as __main__
        return []
    if spec is None:
        return []
    places: Iterable[str | None] = spec.submodule_search_locations or [spec.origin]
    return [Path(os.path.abspath(place)).parent for place in places if place]


@_cached_for_unprism
def _source_at(place: str) -> Path | None:
    files = os.path.join(place, "__init__.py"), f"{place}.py"
    return next((Path(file) for file in files if os.path.isfile(file)), None)


def _packages_around(file: Path) -> list[Path]:
    """From the innermost to the outermost."""
    packages = []
    for folder in file.parents:
        if not (folder / "__init__.py").is_file():
            break
        packages.append(folder)
    return packages


def _package_data(folder: Path) -> Iterator[Path]:
    """Files such as weights. A subpackage's are its own, and count only if it is imported."""
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name == "__pycache__" or path.suffix == ".py":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not (path / "__init__.py").is_file():
            yield from _package_data(path)


def _read_source(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")


def _imports(source: str) -> set[tuple[int, str]]:
    """Each name that may be a module, with the number of dots before it."""
    found = {(0, module) for module in QUOTED_MODULE.findall(source)}
    statements = _statements_up_to_last_import(source)
    while statements:
        node = statements.pop()
        if isinstance(node, ast.Import):
            found |= {(0, alias.name) for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            found |= {(node.level, prefix + alias.name) for alias in node.names}
        elif isinstance(node, ast.If) and getattr(node.test, "id", None) == "TYPE_CHECKING":
            statements += node.orelse
        else:
            for block in ("body", "orelse", "handlers", "finalbody", "cases"):
                statements += getattr(node, block, [])
    return found


def _statements_up_to_last_import(source: str) -> list[ast.AST]:
    """Most files import only at the top, and parsing the rest would take most of the time."""
    definition = DEFINITION.search(source, source.rfind("import") + 1)
    start = source[: definition.start()] if definition else source
    for text in (start, source):  # the cut may fall inside a string
        with suppress(SyntaxError):
            return list(ast.parse(text).body)
    return []  # whatever imports the file will report its error
