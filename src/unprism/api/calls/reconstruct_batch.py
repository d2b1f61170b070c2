import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from unprism.api.batch.outcomes import Outcome
from unprism.api.calls import Source
from unprism.errors import BatchError, require


def reconstruct_batch(
    snapshots: Iterable[str | Path],
    mask: Source = None,
    *,
    output: str | Path,
    calibrate_each: bool = False,
    progress: bool = True,
    **options: Any,
) -> list[Outcome]:
    """Recover the cubes of many captures of one camera, and skip those that are done.

    Args:
        snapshots: The captures' files.
        mask: A photograph of the coded aperture, unless `camera` is given.
        output: A name such as `out/{name}.mat`, where {name} is a snapshot's without its suffix,
            and {folder} that of its folder.
        calibrate_each: Find the bench's errors in each capture, and not once for all.
        progress: Show a progress bar on a terminal, and a line for each capture.
        options: Any other keywords of `reconstruct`.

    Returns:
        Each capture's `snapshot`, `output` and `status`, and the `attrs` of a new cube.

    Raises:
        BatchError: After all captures, if any failed. It holds that list as `outcomes`.
    """
    from unprism.api.batch.names import output_paths
    from unprism.api.batch.run import Batch
    from unprism.api.batch.setup import read_setup
    from unprism.api.files import paths
    from unprism.api.torch_defaults import torch_defaults

    given = [snapshots] if isinstance(snapshots, str | os.PathLike) else list(snapshots)
    files = paths(*given)
    require(given, "the batch has no snapshots")
    require(len(files) == len(given), "a batch takes files; give arrays to `reconstruct`")
    shared = paths(mask, options.get("dark"), options.get("camera"))
    outputs = output_paths(files, Path(output), shared)
    with torch_defaults():
        setup = read_setup(options | {"mask": mask})
        outcomes = Batch(files, outputs, setup, calibrate_each).run(progress)
    if errors := [outcome.error for outcome in outcomes if outcome.status == "failed"]:
        heading = f"{len(errors)} of {len(outcomes)} captures failed:"
        raise BatchError("\n  ".join([heading, *errors]), outcomes)
    return outcomes
