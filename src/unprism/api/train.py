"""Drives a training to its end, with checkpoints and progress."""

import math
import time
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unprism.api.progress import Bar, progress_bar
from unprism.devices import choose_device, solver_memory
from unprism.errors import InputError, require
from unprism.io.trainings import checkpoint_of, resume, write_checkpoint, write_weights
from unprism.keys import key
from unprism.learning.examples import Strips
from unprism.learning.trainer import Training, first_training, update
from unprism.priors.weights import Weights

SECONDS_BETWEEN_CHECKPOINTS = 10.0
# Weights that are already good need a gentler start.
RATE_FROM_NOTHING, RATE_TO_ADAPT = 5e-3, 2.5e-3
CURVE_POINTS = 20


@dataclass(frozen=True)
class TrainingJob:
    examples: Strips
    start: Weights | None  # None trains from nothing
    updates: int
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        require(self.updates >= 1, "updates must be at least 1")
        require(0 <= self.seed < 2**32, "the seed must lie between 0 and 2^32 - 1")

    def run(
        self,
        output: Path,
        checkpoints: Path,
        record: dict[str, Any],
        bar: bool,
        quiet: bool = False,
    ) -> dict[str, Any]:
        """Write the weights, with `record` and how they were trained, which is also returned."""
        start = self.start
        training = first_training(
            start.tensors if start else None, self.seed, choose_device(self.device)
        )
        record = record | {
            "start": start and start.digest,
            "updates": self.updates,
            "seed": self.seed,
        }
        checkpoint = checkpoints / f"{key(record)}.safetensors"
        with solver_memory(), progress_bar(self.updates, bar, quiet, "training") as progress:
            if checkpoint.exists():
                self._resume(training, checkpoint, progress)
            self._finish(training, checkpoint, progress)
        require(training.norms, "no example could be solved; are the cubes dark, or the mask shut?")
        parts = np.array_split(training.losses, min(CURVE_POINTS, self.updates))
        record |= {"error_db": [_mean_error(part) for part in parts]}
        write_weights(output, training.network.state_dict(), record)
        checkpoint.unlink(missing_ok=True)
        with suppress(OSError):  # another training's checkpoint may still be worth resuming
            checkpoints.rmdir()
        return record

    def _resume(self, training: Training, checkpoint: Path, progress: Bar) -> None:
        try:
            resume(training, checkpoint)
        except InputError as error:
            warnings.warn(f"not resuming from {error}", stacklevel=2)
            return
        progress.say(f"resuming after update {training.done} of {self.updates}")
        progress.advance(training.done)

    def _finish(self, training: Training, checkpoint: Path, progress: Bar) -> None:
        rate = RATE_TO_ADAPT if self.start else RATE_FROM_NOTHING
        saved_at, stretch = time.monotonic(), max(self.updates // CURVE_POINTS, 1)
        # An interrupt may come halfway through an update, so it saves the state before that one.
        last_whole = checkpoint_of(training)
        try:
            while training.done < self.updates:
                update(training, self.examples, self.updates, rate, self.seed)
                last_whole = checkpoint_of(training)
                progress.advance()
                if training.done % stretch == 0:
                    error = _mean_error(training.losses[-stretch:])
                    outcome = "nothing solved" if error is None else f"error {error:.2f} dB"
                    progress.say(f"update {training.done} of {self.updates}: {outcome}")
                if time.monotonic() > saved_at + SECONDS_BETWEEN_CHECKPOINTS:
                    write_checkpoint(checkpoint, last_whole)
                    saved_at = time.monotonic()
        except KeyboardInterrupt:
            write_checkpoint(checkpoint, last_whole)
            raise


def _mean_error(losses: Iterable[float]) -> float | None:
    solved = [loss for loss in losses if math.isfinite(loss)]
    return round(float(np.mean(solved)), 2) if solved else None
