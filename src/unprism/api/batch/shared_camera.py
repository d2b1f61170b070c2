"""Calibrates a batch's camera from a few of its captures."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from unprism.api.batch.setup import Setup
from unprism.api.camera.file import Camera
from unprism.api.camera.pooling import Disagreement, camera_from_snapshots
from unprism.api.geometry import resolve_geometry
from unprism.data import Raster
from unprism.errors import UnprismError
from unprism.io.read import read
from unprism.parameters import nest, resolve

# A dull scene hides the bench's errors, and this many outvote one.
SAMPLES = 3
PRESET = "fast"


def can_share(setup: Setup) -> bool:
    """A camera file describes one disperser behind one mask. The paper's method calibrates none."""
    return (
        setup.mask is not None
        and len(setup.mask.values) == 1
        and resolve_geometry(setup.geometry).system == "cassi"
        and setup.options["preset"].lower() != "paper"
    )


def is_plain_picture(snapshot: Raster) -> bool:
    """A stored snapshot brings its own geometry."""
    return len(snapshot.values) == 1 and not snapshot.attrs


def shared_camera(snapshots: Sequence[Path], setup: Setup) -> Camera | None:
    """None if they show no one camera. A bad capture's own solve will name its fault."""
    samples = _samples(snapshots, setup)
    if len(samples) < 2:
        return None
    # If they fail together, any one of them may be the cause.
    but_one = ([each for each in samples if each is not bad] for bad in samples)
    for attempt in (samples, *but_one):
        try:
            return _calibrated(attempt, setup)
        except UnprismError:
            continue
        except Disagreement as disagreement:
            warnings.warn(f"{disagreement} Each capture calibrates itself", stacklevel=2)
            break
    return None


def _samples(snapshots: Sequence[Path], setup: Setup) -> list[Raster]:
    """One from each third. They do not depend on what is done, so a resumed batch agrees."""
    count = min(SAMPLES, len(snapshots))
    ends = [len(snapshots) * part // count for part in range(count + 1)]
    parts = (snapshots[start:stop] for start, stop in pairwise(ends))
    # From the far end, since a series often begins with dark frames and trial shots.
    found = (_first_readable(reversed(part), setup) for part in parts)
    return [snapshot for snapshot in found if snapshot and is_plain_picture(snapshot)]


def _first_readable(snapshots: Iterable[Path], setup: Setup) -> Raster | None:
    for path in snapshots:
        with suppress(UnprismError, OSError):
            return read(path, "snapshot", setup.options["variable"], setup.options["band_axis"])
    return None


def _calibrated(samples: Sequence[Raster], setup: Setup) -> Camera:
    options = setup.options
    changes = nest(options["parameters"] or {}).get("calibration", {})
    with warnings.catch_warnings():
        warnings.simplefilter("error", Disagreement)
        return camera_from_snapshots(
            samples,
            setup.mask,
            setup.geometry,
            resolve(PRESET, {"calibration": changes}),
            options["device"],
            setup.dark,
            options["saturation"],
            setup.wavelengths,
        )
