"""The functions of `import unprism`, one to a module.

A function's keywords and their docstring entries are also its command's options and their help.
`--help` must be quick, so these modules import torch, NumPy and xarray only inside the functions.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

# A path, an xarray object, or an array.
Source = Any
# Pairs of a snapshot and its mask.
Shots = Sequence[tuple[Source, Source]]
# Numbers, or text such as `450,460` or `400:700:10`, or a text file that lists them.
Numbers = Sequence[float] | str | Path
