"""The rule `train`."""

import shutil
from pathlib import Path

from unprism.api.torch_defaults import torch_defaults
from unprism.api.training_recipe import TrainingRecipe
from unprism.io.atomic import exclusive, staged
from unprism.study import CHECKPOINTS
from unprism.study.gpus import reserved_device
from unprism.study.runs import Training
from unprism.study.sources import Digests


def train(training: Training, digests: Digests, device: str) -> None:
    """A copy stays with the checkpoints, so weights that a checkout removed come back at once."""
    checkpoints = CHECKPOINTS / training.name
    finished = checkpoints / "finished.safetensors"
    # A training that outlived a killed Snakemake may still be at work.
    lock = exclusive(checkpoints / "lock", training.name, wait=True)
    if not finished.exists():
        _train_to(finished, training, digests, device)
    with staged(training.weights) as temporary:
        shutil.copyfile(finished, temporary)
    lock.release()


@torch_defaults()
def _train_to(output: Path, training: Training, digests: Digests, device: str) -> None:
    recipe = TrainingRecipe(
        training.preparation, training.geometry, training.updates, training.seed
    )
    with reserved_device(device) as reserved:
        job, record = recipe.job(
            (digests.read(scene, "cube") for scene in training.scenes),
            digests.read(training.mask, "mask") if training.mask else None,
            Path(training.start.path) if training.start else None,
            reserved,
        )
        job.run(output, output.parent, record, bar=False)
