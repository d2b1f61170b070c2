"""Trained weights, and the state of a training that is under way, as safetensors files."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from unprism.errors import require
from unprism.io.atomic import staged
from unprism.io.weight_records import RECORD, read_record
from unprism.learning.trainer import Training

# A training's tensors and its record, which later updates do not change.
Checkpoint = tuple[dict[str, Tensor], dict[str, Any]]


def write_weights(path: Path, tensors: dict[str, Tensor], record: dict[str, Any]) -> None:
    plain = {name: values.detach().cpu().contiguous() for name, values in tensors.items()}
    with staged(path) as new:
        new.write_bytes(safetensors.torch.save(plain, {RECORD: json.dumps(record)}))


def checkpoint_of(training: Training) -> Checkpoint:
    moments = {f"moments.{name}": values for name, values in training.moments.items()}
    tensors = training.network.state_dict() | moments
    record = {"norms": list(training.norms), "losses": list(training.losses)}
    return {name: values.clone() for name, values in tensors.items()}, record


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    tensors, record = checkpoint
    write_weights(path, tensors, record | {"sha256": _digest(tensors, record)})


@torch.no_grad()
def resume(training: Training, path: Path) -> None:
    """A damaged checkpoint is an InputError, and leaves the training as it was."""
    record = read_record(path)
    tensors, digest = safetensors.torch.load(path.read_bytes()), record.pop("sha256", None)
    require(digest == _digest(tensors, record), f"{path}: it is damaged (its checksum differs)")
    for name, values in training.network.named_parameters():
        values.copy_(tensors[name])
        training.moments[name].copy_(tensors[f"moments.{name}"])
    training.norms, training.losses = record["norms"], record["losses"]


def _digest(tensors: dict[str, Tensor], record: dict[str, Any]) -> str:
    """safetensors has no checksum of its own."""
    plain = {name: values.cpu().contiguous() for name, values in tensors.items()}
    content = safetensors.torch.save(plain) + json.dumps(record, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()
