"""`tiles`, with gains that a small trained network corrects."""

from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from unprism.priors import weights as stored
from unprism.priors.gain_network import STRONGEST, GainNetwork, learnt_wiener
from unprism.priors.regularizers.tiles import Tiles
from unprism.priors.shrinkage import Wiener


@dataclass(frozen=True)
class LearntTiles(Tiles):
    """`weights` is a file that `unprism train` wrote, or None for the shipped one.

    `digest` is always that of the file, so that results and keys record it.
    """

    sizes: tuple[int, ...] = (16, 8, 6)
    grids: int = 1
    strongest: float = 0.12  # above this strength, the gains are plain
    weights: Path | None = None
    digest: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "digest", stored.read(self.weights).digest)

    def draft(self) -> "LearntTiles":
        return replace(self, grids=1, strongest=min(self.strongest, STRONGEST))

    def network(self, like: Tensor) -> GainNetwork:
        return stored.read(self.weights).network(like.device, like.dtype)

    def wiener(self, size: int, strength: float, like: Tensor) -> Wiener:
        network = self.network(like)
        return learnt_wiener(network, size, self.tilt, strength, like, strongest=self.strongest)
