"""Every run that a config names, each step's output named by a key of all it depends on."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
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


@dataclass(frozen=True)
class Shot:
    """One snapshot: simulated from a scene, or, with no `simulation`, imported."""

    name: str
    dataset: Dataset
    source: Source
    mask: Source | None
    dark: Source | None = None
    simulation: Simulation | None = None
    declared: bool = True

    @property
    def path(self) -> Path:
        return STORE / ("simulated" if self.simulation else "imported") / f"{self.name}.zarr"


@dataclass(frozen=True)
class Run:
    """One row of the results: a solve with `settings`, or another program's cube in `foreign`."""

    labels: dict[str, str | int]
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
    paths = {}
    for name, dataset in config.datasets.items():
        with about(f"datasets.{name}"):
            paths[name] = find(dataset.files.scenes or dataset.files.snapshots, dataset.files.size)
    crossed = len(config.masks) * len(config.noise)
    shots = sum(
        len(paths[n]) * (crossed if d.files.scenes else 1) for n, d in config.datasets.items()
    )
    count = shots * len(config.methods) * len(config.options.seeds)
    require(count <= MAX_RUNS, f"the config names {count:,} runs, past the limit of {MAX_RUNS:,}")

    method_keys = {
        name: settings_key(m.settings) for name, m in config.methods.items() if m.settings
    }
    runs = []
    for name, dataset in config.datasets.items():
        with about(f"datasets.{name}"):
            for labels, shot in _shots(config, dataset, paths[name], digests):
                for method_name, method in config.methods.items():
                    full = {"dataset": name, **labels, "method": method_name}
                    if method.settings or shot.simulation:
                        runs.append(
                            _run(full, shot, method, method_keys.get(method_name), config, digests)
                        )
    require(
        runs, "the config names no runs: other programs' cubes need scenes to be scored against"
    )
    digests.save()
    return runs


def _run(
    labels: dict[str, str | int],
    shot: Shot,
    method: Method,
    method_key: str | None,
    config: Config,
    digests: Digests,
) -> Run:
    settings, foreign, seed = None, None, int(labels["seed"])
    if method.settings:
        settings = replace(method.settings, seed=seed)
        work = key(shot.name, method_key, method.preset, seed)
    else:
        path = re.sub(
            r"\{(\w+)\}", lambda field: str(labels.get(field[1], field[0])), str(method.cubes)
        )
        foreign = digests.source(path, method.variable, method.band_axis)
        work = key(shot.name, foreign.identity, path)
    scene, scoring = (
        slug(labels["scene"]),
        key(work, config.options.convention, code_key("evaluate")),
    )
    return Run(labels, shot, method, settings, foreign, f"{scene}-{work}", f"{scene}-{scoring}")


def _shots(
    config: Config, dataset: Dataset, paths: list[str], digests: Digests
) -> Iterator[tuple[dict[str, str | int], Shot]]:
    files, seeds = dataset.files, config.options.seeds

    def shared(
        path: str | None, variable: str | None = None, axis: int | None = None
    ) -> Source | None:
        require(path is None or Path(path).expanduser().exists(), f"{path}: no such file or folder")
        return digests.source(str(Path(path).expanduser()), variable, axis) if path else None

    def shot(
        source: Source,
        mask: Source | None,
        dark: Source | None,
        simulation: Simulation | None,
        declared: bool = True,
    ) -> Shot:
        recipe = describe(simulation or (dataset.geometry, dataset.preparation, files.saturation))
        code = code_key("simulate"), module_key(type(dataset.geometry.optics).__module__)
        inputs = [each and each.identity for each in (source, mask, dark)]
        name = f"{slug(source.name)}-{key(inputs, recipe, declared, code)}"
        return Shot(name, dataset, source, mask, dark, simulation, declared)

    own_mask, dark = (
        shared(files.mask, files.mask_variable, files.mask_band_axis),
        shared(files.dark),
    )
    besides = {Path(each.path) for each in (own_mask, dark) if each}
    masks = {}
    if files.scenes:
        masks = {name: shared(m.path, m.variable, m.band_axis) for name, m in config.masks.items()}
        besides = {Path(mask.path) for mask in masks.values() if mask}
    # A glob over the folder may also catch the mask or the dark frame.
    sources = [
        digests.source(p, files.variable, files.band_axis) for p in paths if Path(p) not in besides
    ]
    for name, count in Counter(source.name for source in sources).items():
        twins = " and ".join(source.path for source in sources if count > 1 and source.name == name)
        require(
            count == 1,
            f"{twins} would both be the scene {name!r}; rename one, or split the data set",
        )

    for source in sources:
        if files.snapshots:
            captured = shot(source, own_mask, dark, None)
            for seed in seeds:
                yield (
                    {"scene": source.name, "mask": CAPTURED, "noise": CAPTURED, "seed": seed},
                    captured,
                )
        for mask, (level, (noise, declared)), seed in product(masks, config.noise.items(), seeds):
            # Without noise, every seed sees the same snapshot.
            noise_seed, mask_seed = (
                seed * (noise != Noise()),
                0 if masks[mask] else config.masks[mask].seed,
            )
            simulation = Simulation(
                dataset.preparation, dataset.geometry, noise, noise_seed, mask_seed
            )
            labels: dict[str, str | int] = {
                "scene": source.name,
                "mask": mask,
                "noise": level,
                "seed": seed,
            }
            yield labels, shot(source, masks[mask], None, simulation, declared)
