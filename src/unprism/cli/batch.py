"""`unprism reconstruct` for many captures."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import unprism
from unprism.api.batch.outcomes import Outcome
from unprism.cli.findings import alignment_lines, bench_lines
from unprism.errors import BatchError

Snapshots = Annotated[
    list[str],
    Parameter(
        help="The camera's picture. Raw counts are fine. Several make a batch, whose output is "
        "a name such as 'out/{name}.mat'."
    ),
]
CalibrateEach = Annotated[
    bool, Parameter(help="In a batch, find the bench's errors in each capture, not once for all.")
]


def is_batch_output(output: Path) -> bool:
    """So that a glob is a batch even if it matches one file."""
    return "{name}" in str(output) or "{folder}" in str(output)


def run_batch(
    snapshots: Sequence[str], output: Path, calibrate_each: bool, options: dict[str, Any]
) -> None:
    try:
        outcomes = unprism.reconstruct_batch(
            snapshots, output=output, calibrate_each=calibrate_each, **options
        )
    except BatchError as error:
        _print_summary(error.outcomes, output)
        raise
    _print_summary(outcomes, output)


def _print_summary(outcomes: Sequence[Outcome], output: Path) -> None:
    counts = Counter(outcome.status for outcome in outcomes)
    print(f"{output}: {counts['solved']} solved, {counts['skipped']} already done", flush=True)
    cameras = (outcome.attrs["camera"] for outcome in outcomes if "camera" in outcome.attrs)
    if camera := next(cameras, None):
        for line in bench_lines(camera["bench"]) + alignment_lines(camera["alignment"]):
            print(line, flush=True)
