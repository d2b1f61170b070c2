"""The example notebook, in a real kernel."""

from pathlib import Path

import nbformat
from helpers import ROOT
from nbclient import NotebookClient

import unprism


def test_the_example_draws_inline_and_shows_progress():
    notebook = nbformat.read(ROOT / "docs/examples/notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300).execute()
    solve, show, spectrum, _ = (cell.outputs for cell in notebook.cells if "outputs" in cell)
    assert "solving" in solve[0].data["text/html"]
    assert "100%" in solve[0].data["text/html"]
    assert ["image/png" in output.data for output in show] == [True]
    assert "image/png" in spectrum[0].data
    assert Path("cube.html").exists()
    assert not [output for output in solve + spectrum if output.get("name") == "stderr"]


def test_outside_a_notebook_show_returns_its_picture():
    assert unprism.show("builtin:chart").width == 1200
    assert not list(Path().iterdir())


def test_dir_lists_the_api():
    assert {"reconstruct", "show", "spectrum", "view", "InputError"} <= set(dir(unprism))
    assert all(callable(getattr(unprism, name)) for name in dir(unprism))
