"""`tiles`, with gains that a small trained network corrects."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from unprism.priors import weights as stored
from unprism.priors.gain_network import GainNetwork, learnt_wiener
from unprism.priors.regularizers.tiles import Tiles
from unprism.priors.shrinkage import Wiener


@dataclass(frozen=True)
class LearntTiles(Tiles):
    """`weights` is a file that `unprism train` wrote, or None for the shipped one.

    `digest` is always that of the file, so that results and keys record it.
    """

    sizes: tuple[int, ...] = (16, 8, 6)
    grids: int = 1
    weights: Path | None = None
    digest: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "digest", stored.read(self.weights).digest)

    def network(self, like: Tensor) -> GainNetwork:
        return stored.read(self.weights).network(like.device, like.dtype)

    def wiener(self, size: int, strength: float, like: Tensor) -> Wiener:
        return learnt_wiener(self.network(like), size, self.tilt, strength, like)
