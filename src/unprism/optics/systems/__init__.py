"""Optical systems. Each turns a mask and a geometry into an Operator."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

from torch import Tensor

from unprism import lookup
from unprism.errors import require
from unprism.limits import MAX_BANDS
from unprism.optics.operator import Operator

Shape = tuple[int, int, int]

MAX_STEP, MAX_OFFSET = 64, 16384


class System(Protocol):
    """Masks arrive as (n, row, col), with n = 1 for a plain picture."""

    def mask_shape(self, cube: Shape, geometry: "Geometry") -> Shape:
        """The shape of a mask that codes this cube."""

    def cube_shape(self, snapshot: tuple[int, int], mask: Tensor, geometry: "Geometry") -> Shape:
        """The cube that a snapshot of this shape holds."""

    def operator(self, cube: Shape, mask: Tensor, geometry: "Geometry") -> Operator:
        """H for this cube."""


@dataclass(frozen=True)
class Geometry:
    """Which system it is, and where each band lands. `offsets`, if given, replaces `step`."""

    system: str = "cassi"
    step: float = 2.0
    direction: Literal["right", "left", "up", "down"] = "right"
    offsets: tuple[float, ...] | None = None
    bands: int | None = None

    def __post_init__(self) -> None:
        if ":" not in self.system:
            object.__setattr__(self, "system", self.system.lower())
        lookup.find(self.system, __name__)
        require(
            0 < self.step <= MAX_STEP,
            f"step must be above 0 and at most {MAX_STEP}, not {self.step}",
        )
        require(
            self.direction in ("right", "left", "up", "down"),
            f"direction must be right, left, up or down, not {self.direction!r}",
        )
        require(
            self.bands is None or 1 <= self.bands <= MAX_BANDS,
            f"bands must lie between 1 and {MAX_BANDS}, not {self.bands}",
        )
        if self.offsets is not None:
            require(
                self.offsets and all(abs(offset) <= MAX_OFFSET for offset in self.offsets),
                f"offsets must be one number a band, each within ±{MAX_OFFSET}",
            )

    @cached_property
    def optics(self) -> System:
        system: System = lookup.find(self.system, __name__)()
        return system

    @property
    def is_video(self) -> bool:
        return self.system == "video"

    @property
    def axis(self) -> int:
        return -1 if self.direction in ("right", "left") else -2

    def known_bands(self, mask: Tensor) -> int | None:
        """The band count where the options or a per-band mask state it."""
        stated = {
            "the bands option": self.bands,
            "the offsets": len(self.offsets) if self.offsets else None,
            "the mask": len(mask) if len(mask) > 1 else None,
        }
        counts = {source: count for source, count in stated.items() if count}
        listed = ", ".join(f"{count} from {source}" for source, count in counts.items())
        require(len(set(counts.values())) <= 1, f"the band counts disagree: {listed}")
        return next(iter(counts.values()), None)

    def bands_that_span(self, spread: int) -> int:
        """The band count whose last band lands `spread` pixels from the first."""
        guess = int(spread / self.step + 1e-6) + 1
        fits = [n for n in (guess - 1, guess) if n >= 1 and self.spread(n) == spread]
        require(
            len(fits) == 1,
            f"a spread of {spread} px does not give one band count at a step of {self.step:g}; "
            "check --step, or give --bands",
        )
        require(fits[0] <= MAX_BANDS, f"{fits[0]} bands is past the limit of {MAX_BANDS}")
        return fits[0]

    def bands_within(self, spread: int) -> int:
        """As many bands as have room in `spread` pixels."""
        bands = int(spread / self.step + 1e-6) + 1
        has_exact_fit = any(self.spread(n) == spread for n in (bands - 1, bands) if n >= 1)
        require(bands <= MAX_BANDS, f"{bands} bands is past the limit of {MAX_BANDS}")
        return self.bands_that_span(spread) if has_exact_fit else bands

    def band_offsets(self, bands: int) -> tuple[float, ...]:
        """Each band's distance from the detector's top or left edge."""
        offsets = self.offsets or [self.step * band for band in range(bands)]
        require(len(offsets) == bands, f"there are {len(offsets)} offsets for {bands} bands")
        moves = [round(offset - min(offsets), 6) for offset in offsets]
        if self.direction in ("right", "down"):
            return tuple(moves)
        return tuple(round(math.ceil(max(moves)) - move, 6) for move in moves)

    def spread(self, bands: int) -> int:
        return math.ceil(max(self.band_offsets(bands)))


def top_left(mask: Tensor, cube: Shape) -> Tensor:
    """The part of a mask that covers the cube."""
    bands, rows, cols = cube
    require(len(mask) in (1, bands), f"the mask has {len(mask)} bands and the cube {bands}")
    require(
        mask.shape[1] >= rows and mask.shape[2] >= cols,
        f"the mask is {mask.shape[1]} x {mask.shape[2]}, too small for {rows} x {cols} pixels",
    )
    return mask[:, :rows, :cols].contiguous()
