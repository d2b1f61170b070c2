"""Every run that a config names, each step's output named by a key of all it depends on."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path

from unprism.api.simulate import Simulation
from unprism.errors import about, require
from unprism.keys import code_key, key, module_key, settings_key
from unprism.limits import MAX_RUNS
from unprism.optics import Noise
from unprism.parameters import describe
from unprism.solvers import Settings
from unprism.study import STORE
from unprism.study.config import Config, Dataset, Method
from unprism.study.sources import Digests, Source, find

CAPTURED = "captured"
Labels = dict[str, str | int]


@dataclass(frozen=True)
class Shot:
    """One snapshot: simulated from a scene, or, with no `simulation`, imported."""

    dataset: Dataset
    source: Source
    mask: Source | None
    dark: Source | None = None
    simulation: Simulation | None = None
    declared: bool = True

    @cached_property
    def name(self) -> str:
        dataset = self.dataset
        recipe = self.simulation or (
            dataset.geometry,
            dataset.preparation,
            dataset.files.saturation,
        )
        code = code_key("simulate"), module_key(type(dataset.geometry.optics).__module__)
        inputs = [source and source.identity for source in (self.source, self.mask, self.dark)]
        return f"{slug(self.source.name)}-{key(inputs, describe(recipe), self.declared, code)}"

    @property
    def path(self) -> Path:
        return STORE / ("simulated" if self.simulation else "imported") / f"{self.name}.zarr"


@dataclass(frozen=True)
class Run:
    """One row of the results: a solve with `settings`, or another program's cube in `foreign`."""

    labels: Labels
    shot: Shot
    method: Method
    settings: Settings | None
    foreign: Source | None
    name: str
    score_name: str

    @property
    def cube(self) -> Path:
        return STORE / "cubes" / f"{self.name}.zarr"

    @property
    def scores(self) -> Path:
        return STORE / "scores" / self.score_name


def slug(text: object) -> str:
    """The part of a name that is safe in any path and shell."""
    plain = unicodedata.normalize("NFKD", str(text)).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9_]+", "-", plain)[:48].strip("-") or "x"


def plan(config: Config, digests: Digests) -> list[Run]:
    paths, count = {}, 0
    for name, dataset in config.datasets.items():
        files = dataset.files
        with about(f"datasets.{name}"):
            paths[name] = find(files.scenes or files.snapshots, files.size)
        count += len(paths[name]) * (len(config.masks) * len(config.noise) if files.scenes else 1)
    count *= len(config.methods) * len(config.options.seeds)
    require(count <= MAX_RUNS, f"the config names {count:,} runs, past the limit of {MAX_RUNS:,}")

    planner = _Planner(config, digests)
    runs: list[Run] = []
    for name, dataset in config.datasets.items():
        shots = planner.simulated if dataset.files.scenes else planner.captured
        with about(f"datasets.{name}"):
            for labels, shot in shots(dataset, paths[name]):
                runs += planner.runs({"dataset": name, **labels}, shot)
    require(runs, "the config names no runs")
    digests.save()
    return runs


class _Planner:
    def __init__(self, config: Config, digests: Digests) -> None:
        self.config, self.digests, self.seeds = config, digests, config.options.seeds
        self.method_keys = {
            name: settings_key(method.settings)
            for name, method in config.methods.items()
            if method.settings
        }

    def simulated(self, dataset: Dataset, paths: list[str]) -> Iterator[tuple[Labels, Shot]]:
        masks, levels = self.config.masks, self.config.noise
        files = {name: self._shared(m.path, m.variable, m.band_axis) for name, m in masks.items()}
        scenes = self._scenes(dataset, paths, files.values())
        for scene, mask, level, seed in product(scenes, masks, levels, self.seeds):
            noise, declared = levels[level]
            noise_seed = 0 if noise == Noise() else seed  # without noise, seeds share a snapshot
            mask_seed = 0 if files[mask] else masks[mask].seed
            recipe = Simulation(dataset.preparation, dataset.geometry, noise, noise_seed, mask_seed)
            labels: Labels = {"scene": scene.name, "mask": mask, "noise": level, "seed": seed}
            yield labels, Shot(dataset, scene, files[mask], None, recipe, declared)

    def captured(self, dataset: Dataset, paths: list[str]) -> Iterator[tuple[Labels, Shot]]:
        files = dataset.files
        mask = self._shared(files.mask, files.mask_variable, files.mask_band_axis)
        dark = self._shared(files.dark)
        for scene, seed in product(self._scenes(dataset, paths, (mask, dark)), self.seeds):
            labels: Labels = {"scene": scene.name, "mask": CAPTURED, "noise": CAPTURED}
            yield labels | {"seed": seed}, Shot(dataset, scene, mask, dark)

    def runs(self, given: Labels, shot: Shot) -> Iterator[Run]:
        scene, seed = slug(given["scene"]), int(given["seed"])
        for name, method in self.config.methods.items():
            labels, settings, foreign = given | {"method": name}, None, None
            if method.settings:
                settings = replace(method.settings, seed=seed)
                work = key(shot.name, self.method_keys[name], method.preset, seed)
            elif shot.simulation:
                path = _fill(str(method.cubes), labels)
                foreign = self.digests.source(path, method.variable, method.band_axis)
                work = key(shot.name, foreign.identity, path)
            else:
                continue  # another program's cube of a capture has nothing to be scored against
            scoring = key(work, self.config.options.convention, code_key("evaluate"))
            yield Run(
                labels, shot, method, settings, foreign, f"{scene}-{work}", f"{scene}-{scoring}"
            )

    def _shared(
        self, path: str | None, variable: str | None = None, axis: int | None = None
    ) -> Source | None:
        """A mask or dark frame. Without it no run could work, so it is checked now."""
        if not path:
            return None
        require(Path(path).expanduser().exists(), f"{path}: no such file or folder")
        return self.digests.source(str(Path(path).expanduser()), variable, axis)

    def _scenes(
        self, dataset: Dataset, paths: list[str], shared: Iterable[Source | None]
    ) -> list[Source]:
        # A glob may also catch the mask or the dark frame, but one file may hold scene and mask.
        others = {Path(source.path) for source in shared if source}
        files, scenes = dataset.files, dict[str, Source]()
        for path in [path for path in paths if Path(path) not in others] or paths:
            scene = self.digests.source(path, files.variable, files.band_axis)
            twin = scenes.setdefault(scene.name, scene)
            require(
                twin is scene,
                f"{twin.path} and {path} would both be the scene {scene.name!r}; "
                "rename one, or split the data set",
            )
        return list(scenes.values())


def _fill(pattern: str, labels: Labels) -> str:
    return re.sub(r"\{(\w+)\}", lambda field: str(labels.get(field[1], field[0])), pattern)
