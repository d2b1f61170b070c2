"""What the plan hands to the steps. Each `name` is <scene>-<key>, and names an output."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from unprism.api.geometry import GeometryRequest
from unprism.api.simulate import Simulation
from unprism.metrics import Convention
from unprism.scenes.prepare import Preparation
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
class ViewFiles:
    """A capture's further shots, each with its mask, and its side picture and response."""

    also: tuple[tuple[Source, Source], ...] = ()
    side: Source | None = None
    response: Source | None = None

    @property
    def in_order(self) -> list[Source | None]:
        return [*(source for pair in self.also for source in pair), self.side, self.response]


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
    views: ViewFiles = ViewFiles()

    @property
    def simulated(self) -> bool:
        return isinstance(self.recipe, Simulation)

    @cached_property
    def path(self) -> Path:
        return STORE / ("simulated" if self.simulated else "imported") / f"{self.name}.zarr"

    @property
    def sources(self) -> list[Source]:
        files = self.source, self.mask, self.dark, self.camera, *self.views.in_order
        return [source for source in files if source]


@dataclass(frozen=True)
class Training:
    """Without `scenes` or a `mask`, these are generated. `start` is a file of weights."""

    name: str
    scenes: tuple[Source, ...]
    mask: Source | None
    start: Source | None
    preparation: Preparation
    geometry: GeometryRequest
    updates: int | None
    seed: int

    @cached_property
    def weights(self) -> Path:
        return STORE / "weights" / f"{self.name}.safetensors"

    @property
    def sources(self) -> list[Source]:
        return [source for source in (*self.scenes, self.mask, self.start) if source]


@dataclass(frozen=True)
class Solve:
    """`sources` are the plug-ins and weights that the settings name.

    A `training` has no weights until its job has run, so the settings do not name them.
    """

    preset: str
    settings: Settings
    sources: tuple[Source, ...]
    training: Training | None = None
    uncertainty: bool = False


@dataclass(frozen=True)
class OwnMethod:
    """A researcher's function and its keywords. `sources` are its code, and the files they name."""

    function: str
    options: dict[str, Any]
    sources: tuple[Source, ...]


@dataclass(frozen=True)
class External:
    """Another program's cube, and the factor that takes it to the scene's units, if given."""

    source: Source
    scale: float | None


@dataclass(frozen=True)
class Run:
    """One row of the results: a `solve`, an `external` cube, or a researcher's `own` method."""

    labels: Labels
    snapshot: Snapshot
    solve: Solve | None
    external: External | None
    convention: Convention
    name: str
    score_name: str
    own: OwnMethod | None = None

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
    def training(self) -> Training | None:
        return self.solve.training if self.solve else None

    @property
    def sources(self) -> list[Source]:
        """All of the user's files that the run depends on."""
        sources = self.snapshot.sources
        if self.solve:
            sources += self.solve.sources
        if self.training:
            sources += self.training.sources
        if self.own:
            sources += self.own.sources
        if self.external:
            sources.append(self.external.source)
        return sources


def slug(text: object) -> str:
    """The part of a name that is safe in any path and shell."""
    plain = unicodedata.normalize("NFKD", str(text)).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9_]+", "-", plain)[:LONGEST_SLUG].strip("-") or "x"
