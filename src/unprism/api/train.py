"""Drives a training to its end, with checkpoints and progress."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unprism.api.progress import progress_bar
from unprism.devices import choose_device, solver_memory
from unprism.errors import require
from unprism.io.trainings import resume, write_training, write_weights
from unprism.keys import key
from unprism.learning.examples import Strips
from unprism.learning.trainer import first_training, update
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

    def run(
        self, output: Path, checkpoints: Path, record: dict[str, Any], bar: bool
    ) -> dict[str, Any]:
        """Write the weights, with `record` and how they were trained, which is also returned."""
        require(self.updates >= 1, "updates must be at least 1")
        start, rate = self.start, RATE_TO_ADAPT if self.start else RATE_FROM_NOTHING
        training = first_training(
            start.tensors if start else None, self.seed, choose_device(self.device)
        )
        record = record | {
            "start": start and start.digest,
            "updates": self.updates,
            "seed": self.seed,
        }
        checkpoint = checkpoints / f"{key(record)}.safetensors"
        with solver_memory(), progress_bar(self.updates, bar, not bar, "training") as progress:
            if checkpoint.exists():
                resume(training, checkpoint)
                progress.say(f"resuming after update {training.done} of {self.updates}")
                progress.advance(training.done)
            saved_at, stretch = time.monotonic(), max(self.updates // CURVE_POINTS, 1)
            while training.done < self.updates:
                update(training, self.examples, self.updates, rate, self.seed)
                progress.advance()
                if training.done % stretch == 0:
                    error = np.nanmean(training.losses[-stretch:])
                    progress.say(f"update {training.done} of {self.updates}: error {error:.2f} dB")
                if time.monotonic() > saved_at + SECONDS_BETWEEN_CHECKPOINTS:
                    write_training(checkpoint, training)
                    saved_at = time.monotonic()
        require(training.norms, "no example could be solved; are the cubes dark, or the mask shut?")
        parts = np.array_split(training.losses, min(CURVE_POINTS, self.updates))
        record |= {"error_db": [round(float(np.nanmean(part)), 2) for part in parts]}
        write_weights(output, training.network.state_dict(), record)
        checkpoint.unlink(missing_ok=True)
        return record
