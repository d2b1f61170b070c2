"""The gain network's weights, as safetensors files."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from unprism.errors import InputError, require
from unprism.priors.gain_network import GainNetwork

SHIPPED = Path(__file__).with_name("shipped.safetensors")
LARGEST_FILE = 3_000_000


@dataclass(frozen=True, eq=False)
class Weights:
    tensors: dict[str, Tensor]
    digest: str  # SHA-256 of the file

    @lru_cache(maxsize=8)  # noqa: B019 - `_parsed` keeps these objects alive anyway
    def network(self, device: torch.device, dtype: torch.dtype) -> GainNetwork:
        network = empty_network()
        network.load_state_dict(self.tensors)
        return network.to(device, dtype).requires_grad_(False)


def empty_network() -> GainNetwork:
    """It draws nothing from the caller's random numbers."""
    with torch.random.fork_rng(devices=[]):  # the meta device would take half a second to import
        return GainNetwork()


def read(path: Path | None) -> Weights:
    """None stands for the shipped weights."""
    path = Path(path or SHIPPED)
    require(path.is_file(), f"{path}: there is no such file of weights")
    require(path.stat().st_size <= LARGEST_FILE, f"{path}: it is too large to be unprism's weights")
    try:
        return _parsed(path.read_bytes())
    except (safetensors.SafetensorError, ValueError) as error:
        raise InputError(f"{path}: these are not weights from `unprism train`: {error}") from error


@lru_cache(maxsize=8)
def _parsed(content: bytes) -> Weights:
    tensors = safetensors.torch.load(content)
    shapes = {name: values.shape for name, values in empty_network().state_dict().items()}
    if {name: values.shape for name, values in tensors.items()} != shapes:
        raise ValueError("they belong to another network")
    if not all(values.isfinite().all() for values in tensors.values()):
        raise ValueError("some are not finite")
    return Weights(tensors, hashlib.sha256(content).hexdigest())
