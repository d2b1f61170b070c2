"""Trained weights, and the state of a training that is under way, as safetensors files."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from unprism.io.atomic import staged
from unprism.learning.trainer import Training

RECORD = "unprism"


def write_weights(path: Path, tensors: dict[str, Tensor], record: dict[str, Any]) -> None:
    plain = {name: values.detach().cpu().contiguous() for name, values in tensors.items()}
    with staged(path) as new:
        new.write_bytes(safetensors.torch.save(plain, {RECORD: json.dumps(record)}))


def read_record(path: Path) -> dict[str, Any]:
    """How the weights were made."""
    with safetensors.safe_open(path, "pt") as stored:
        record: dict[str, Any] = json.loads((stored.metadata() or {}).get(RECORD, "{}"))
    return record


def write_training(path: Path, training: Training) -> None:
    moments = {f"moments.{name}": values for name, values in training.moments.items()}
    record = {"norms": training.norms, "losses": training.losses}
    write_weights(path, training.network.state_dict() | moments, record)


@torch.no_grad()
def resume(training: Training, path: Path) -> None:
    tensors, record = safetensors.torch.load_file(path), read_record(path)
    for name, values in training.network.named_parameters():
        values.copy_(tensors[name])
        training.moments[name].copy_(tensors[f"moments.{name}"])
    training.norms, training.losses = record["norms"], record["losses"]
