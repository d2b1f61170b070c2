"""Copies a study's cubes out of the store, under plain names and in any format."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from unprism.api.files import claimed
from unprism.api.patterns import filled, require_distinct
from unprism.errors import require
from unprism.io.outputs import check_output, write_output
from unprism.io.records import STD
from unprism.io.stores import read_store, verify_store
from unprism.study import RESULTS, STORE
from unprism.study.rows import LABELS, Row, from_csv

TABLE = RESULTS / "scenes.csv"


def chosen_runs(only: Mapping[str, str]) -> list[Row]:
    """The runs with these labels that the study solved, or failed to."""
    require(TABLE.is_file(), f"there is no {TABLE}; run this in a study that has been run")
    rows = [row for row in from_csv(TABLE.read_bytes().decode("utf-8-sig")) if row["cube"]]
    for label, value in only.items():
        known = ", ".join(dict.fromkeys(str(row[label]) for row in rows))
        rows = [row for row in rows if str(row[label]) == value]
        require(rows, f"no cube has the {label} {value!r}; use {known}")
    require(rows, "the study has made no cubes")
    return rows


def export_cubes(rows: list[Row], pattern: Path, overwrite: bool) -> Iterator[Path]:
    """Yields each file once it is written. All names are checked before the first."""
    outputs = [filled(pattern, {label: row[label] for label in LABELS}) for row in rows]
    varied = [f"{{{label}}}" for label in LABELS if len({row[label] for row in rows}) > 1]
    missing = ", ".join(field for field in varied if field not in str(pattern))
    advice = f"put {missing} in the output, or choose one" if missing else "export each alone"
    require_distinct(outputs, [row["run"] for row in rows], advice)
    for row, output in zip(rows, outputs, strict=True):
        cube = RESULTS / row["cube"]
        check_output(output, "cube", overwrite=overwrite, with_std=(cube / STD).exists())
        in_store = output.resolve().is_relative_to(STORE.resolve())
        require(not in_store, f"{output}: the output must lie outside {STORE}")
        require(cube.exists(), f"{cube} is not there; run `dvc pull`, or the study")
    for row, output in zip(rows, outputs, strict=True):
        verify_store(RESULTS / row["cube"])
        with claimed(output, "cube", [], overwrite):
            write_output(output, read_store(RESULTS / row["cube"]))
        yield output
