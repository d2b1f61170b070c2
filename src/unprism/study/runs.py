"""What the plan hands to the steps. Each `name` is <scene>-<key>, and names an output."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from unprism.api.geometry import GeometryRequest
from unprism.api.simulate import Simulation
from unprism.metrics import Convention
from unprism.solvers import Settings
from unprism.study import STORE, WORK
from unprism.study.sources import Source

Labels = dict[str, str | int]
LONGEST_SLUG = 48  # leaves room for a key, within any file system's limit on a name


@dataclass(frozen=True)
class Capture:
    """How to read a camera's snapshot."""

    geometry: GeometryRequest
    saturation: float | None
    wavelengths: tuple[float, ...] | None


@dataclass(frozen=True)
class Snapshot:
    """Simulated from the scene in `source`, or imported from the capture in it."""

    name: str
    recipe: Simulation | Capture
    source: Source
    mask: Source | None
    dark: Source | None
    declare_noise: bool
    video: bool
    camera: Source | None = None

    @property
    def simulated(self) -> bool:
        return isinstance(self.recipe, Simulation)

    @cached_property
    def path(self) -> Path:
        return STORE / ("simulated" if self.simulated else "imported") / f"{self.name}.zarr"

    @property
    def sources(self) -> list[Source]:
        return [source for source in (self.source, self.mask, self.dark, self.camera) if source]


@dataclass(frozen=True)
class Solve:
    """`sources` are the plug-ins and weights that the settings name."""

    preset: str
    settings: Settings
    sources: tuple[Source, ...]


@dataclass(frozen=True)
class External:
    """Another program's cube, and the factor that takes it to the scene's units, if given."""

    source: Source
    scale: float | None


@dataclass(frozen=True)
class Run:
    """One row of the results: a `solve`, or else an `external` cube."""

    labels: Labels
    snapshot: Snapshot
    solve: Solve | None
    external: External | None
    convention: Convention
    name: str
    score_name: str

    @cached_property
    def start(self) -> Path:
        return WORK / "starts" / self.name

    @cached_property
    def cube(self) -> Path:
        return STORE / "cubes" / f"{self.name}.zarr"

    @cached_property
    def scores(self) -> Path:
        return STORE / "scores" / self.score_name

    @property
    def sources(self) -> list[Source]:
        """All of the user's files that the run depends on."""
        sources = self.snapshot.sources
        if self.solve:
            sources += self.solve.sources
        if self.external:
            sources.append(self.external.source)
        return sources


def slug(text: object) -> str:
    """The part of a name that is safe in any path and shell."""
    plain = unicodedata.normalize("NFKD", str(text)).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9_]+", "-", plain)[:LONGEST_SLUG].strip("-") or "x"
