"""Solves each capture of a batch that is not done yet."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unprism.api.batch.done import is_done, mark_done, work_key
from unprism.api.batch.outcomes import Outcome
from unprism.api.batch.setup import Setup
from unprism.api.batch.shared_camera import SAMPLES, can_share, is_plain_picture, shared_camera
from unprism.api.calls.reconstruct import reconstruct
from unprism.api.camera.file import Camera
from unprism.api.progress import progress_bar
from unprism.devices import solver_memory
from unprism.errors import InputError, UnprismError
from unprism.io.read import read
from unprism.keys import key

# The options that a camera replaces.
IN_THE_CAMERA = ("camera", "mask", "dark", "optics", "step", "direction", "offsets", "bands")


@dataclass(frozen=True)
class Batch:
    snapshots: Sequence[Path]
    outputs: Sequence[Path]
    setup: Setup
    calibrate_each: bool

    def run(self, progress: bool) -> list[Outcome]:
        shares = not self.calibrate_each and can_share(self.setup)
        options_key = self.setup.key()
        options_key = options_key and key(options_key, shares)
        keys = [work_key(snapshot, options_key) for snapshot in self.snapshots]
        done = list(map(is_done, self.outputs, keys))
        calibrates = shares and not all(done)

        camera, outcomes = None, []
        work = done.count(False) + SAMPLES * calibrates
        with solver_memory(), progress_bar(work, progress, not progress) as bar:
            if calibrates:
                with bar.part("calibrating", SAMPLES):
                    camera = shared_camera(self.snapshots, self.setup)
            for index, snapshot in enumerate(self.snapshots):
                output = self.outputs[index]
                if done[index]:
                    outcomes.append(Outcome(snapshot, output, "skipped"))
                    continue
                with bar.part(f"{index + 1} of {len(done)}"), _named_warnings(snapshot):
                    outcomes.append(self._outcome(snapshot, output, keys[index], camera))
                bar.say(str(outcomes[-1]))
        return outcomes

    def _outcome(
        self, snapshot: Path, output: Path, work: str | None, camera: Camera | None
    ) -> Outcome:
        try:
            attrs = self._solve(snapshot, output, camera)
            mark_done(output, work)
        except (UnprismError, OSError, MemoryError) as error:
            cause = "out of memory" if isinstance(error, MemoryError) else str(error)
            return Outcome(snapshot, output, "failed", error=_naming(snapshot, cause))
        return Outcome(snapshot, output, "solved", attrs)

    def _solve(self, snapshot: Path, output: Path, camera: Camera | None) -> dict[str, Any]:
        """A capture that the shared camera does not fit is solved as it would be alone."""
        options: dict[str, Any] = self.setup.options | {"output": output, "progress": False}
        raw = camera and read(snapshot, "snapshot", options["variable"], options["band_axis"])
        if raw and is_plain_picture(raw):
            others = {name: options[name] for name in options if name not in IN_THE_CAMERA}
            with suppress(InputError):
                attrs = reconstruct(raw, camera=camera, **others).attrs
                if not _mask_has_moved(attrs["alignment"]):
                    return attrs
        return reconstruct(snapshot, **options).attrs


def _mask_has_moved(alignment: dict[str, float]) -> bool:
    return bool(alignment["shift_down_px"] or alignment["shift_right_px"])


@contextmanager
def _named_warnings(snapshot: Path) -> Iterator[None]:
    """Python would show a warning for the first capture only, and not say which that was."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for message, category in {str(each.message): each.category for each in caught}.items():
        warnings.warn(_naming(snapshot, message), category, stacklevel=2)


def _naming(snapshot: Path, message: str) -> str:
    return message if message.startswith(str(snapshot)) else f"{snapshot}: {message}"
