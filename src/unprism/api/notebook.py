"""Drawing in a Jupyter notebook. IPython is there whenever one is."""

from typing import Any

from rich.console import Console


def in_notebook() -> bool:
    return Console().is_jupyter


def display(shown: Any) -> Any:
    """Draw it under the running cell, and return the handle that can `update` it."""
    import IPython.display

    return IPython.display.display(shown, display_id=True)
