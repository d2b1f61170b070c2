"""Text files and YAML."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from unprism.errors import InputError, require
from unprism.limits import MAX_TEXT_BYTES

# Far more than a config needs, and far less than overflows Python's stack.
MAX_NESTING = 32
TOO_DEEP = f"it is nested past the limit of {MAX_NESTING} levels"


def read_text(path: Path) -> str:
    try:
        require(
            path.stat().st_size <= MAX_TEXT_BYTES, f"it is past the limit of {MAX_TEXT_BYTES} bytes"
        )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(str(error.strerror).lower()) from error
    except UnicodeDecodeError as error:
        raise InputError("it is not UTF-8 text; save it as UTF-8") from error


def parse_yaml(text: str) -> Any:
    """YAML 1.2, as DVC reads it: `1e-3` is a number, and a repeated key is an error."""
    yaml = YAML(typ="safe", pure=True)
    try:
        document = yaml.compose(text)
        if document is None:
            return None
        _expanded_size(document, (), {})
        return yaml.constructor.construct_document(document)
    except InputError:
        raise
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    # The last three come from values such as the date 2024-13-01, or `!!bool maybe`.
    except (YAMLError, ValueError, TypeError, KeyError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f"line {mark.line + 1}: " if mark else ""
        raise InputError(f"{line}not valid YAML: {getattr(error, 'problem', error)}") from error


def _expanded_size(
    node: Node, parents: tuple[Node, ...], known: dict[Node, tuple[int, int]]
) -> tuple[int, int]:
    """A node's characters and levels with its aliases written out. Refuses too many of either."""
    if isinstance(node, ScalarNode):
        return len(node.value) + 1, 0
    line = f"line {node.start_mark.line + 1}"
    require(node not in parents, f"{line}: an alias refers to the value that holds it")
    if node not in known:
        is_mapping = isinstance(node, MappingNode)
        children = [child for pair in node.value for child in pair] if is_mapping else node.value
        sizes = [_expanded_size(child, (*parents, node), known) for child in children]
        characters = 1 + sum(characters for characters, _ in sizes)
        levels = 1 + max((levels for _, levels in sizes), default=0)
        require(levels <= MAX_NESTING, TOO_DEEP)
        require(
            characters <= MAX_TEXT_BYTES,
            f"{line}: its aliases expand past the limit of {MAX_TEXT_BYTES} bytes",
        )
        known[node] = characters, levels
    return known[node]


def format_yaml(data: Any) -> str:
    """Text that `parse_yaml` reads as the same data, in the same order."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = False, MAX_TEXT_BYTES
    yaml.allow_unicode = False  # unescaped, some characters would be read as line breaks
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(data, text)
    return text.getvalue()
