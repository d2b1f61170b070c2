"""Where the workflow and the files of a new study are installed."""

from pathlib import Path

_HERE = Path(__file__).resolve().parent
# A wheel carries the repository's own files in this folder; a checkout is read directly.
TEMPLATE = _HERE if (_HERE / "Snakefile").exists() else _HERE.parents[3]
RULES = str(TEMPLATE / "workflow" / "study.smk")
