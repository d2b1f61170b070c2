"""Every run that a config names, each step's output named by a key of all it depends on."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path, PurePath
from typing import TypeVar

from unprism.api.geometry import GeometryRequest, resolve_geometry
from unprism.api.own_weights import learnt_prior
from unprism.api.simulate import Simulation
from unprism.errors import InputError, about, require
from unprism.io import formats
from unprism.io.flat_attrs import restored
from unprism.io.records import read_record
from unprism.io.stores import own_attrs
from unprism.keys import Fingerprint, code_key, key
from unprism.keys.settings import named_files
from unprism.limits import MAX_RUNS
from unprism.optics import Geometry, Noise
from unprism.parameters import build, describe, resolve
from unprism.study.config import ConfigFile, Dataset, ExternalMethod, FunctionMethod, PresetMethod
from unprism.study.discovery import find
from unprism.study.runs import (
    Capture,
    External,
    Labels,
    OwnMethod,
    Run,
    Snapshot,
    Solve,
    ViewFiles,
    slug,
)
from unprism.study.sources import Digests, Source, link_problem
from unprism.study.training_plan import plan_training
from unprism.uncertainty import require_supported

T = TypeVar("T")
CAPTURED = "captured"  # the label of a real camera's mask and noise
# Each step's key covers its module and all that this imports.
STEP_MODULES = {
    "simulate": "unprism.study.steps.snapshots",
    "solve": "unprism.study.steps.solving",
    "evaluate": "unprism.study.steps.scoring",
}
OWN_METHOD_MODULE = "unprism.study.steps.own_method"


def plan(file: ConfigFile, digests: Digests, only: Mapping[str, str] | None = None) -> list[Run]:
    """All runs, or `only` those with the given labels."""
    planner = _Planner(file, digests, only or {})
    with about(file.path):
        runs = [
            run
            for labels, snapshot in planner.snapshots()
            for run in planner.runs(labels, snapshot)
        ]
        require(runs, "it names no such run" if only else "it names no runs")
    digests.save()
    return runs


class _Planner:
    def __init__(self, file: ConfigFile, digests: Digests, only: Mapping[str, str]) -> None:
        self.config, self.digests, self.only = file.config, digests, only
        self.seeds = self._wanted("seed", self.config.seeds)
        self.method_names = self._wanted("method", self.config.methods)
        self._solves: dict[tuple[str, bool], tuple[Solve, str]] = {}
        self._own_methods: dict[str, tuple[OwnMethod, str]] = {}
        self._system_keys: dict[str, str] = {}

    def _wanted(self, label: str, values: Iterable[T]) -> list[T]:
        return [value for value in values if self.only.get(label) in (None, str(value))]

    def snapshots(self) -> list[tuple[Labels, Snapshot]]:
        datasets = self.config.datasets
        paths = {name: self._paths(name) for name in self._wanted("dataset", datasets)}
        self._require_few_enough(paths)
        snapshots = []
        for name, found in paths.items():
            planned = self._simulated if datasets[name].scenes else self._captured
            with about(f"datasets.{name}"):
                for labels, snapshot in planned(datasets[name], found):
                    snapshots.append(({"dataset": name, **labels}, snapshot))
        return snapshots

    def _paths(self, name: str) -> list[str]:
        dataset = self.config.datasets[name]
        with about(f"datasets.{name}"):
            if dataset.scenes:
                return find(dataset.scenes, dataset.size)
            # A video's snapshots may be a folder of pictures, one for each exposure.
            video = resolve_geometry(self._request(dataset)).is_video
            return find(dataset.snapshots, dataset.size, single_pictures=not video)

    def _request(self, dataset: Dataset) -> GeometryRequest:
        return GeometryRequest(**self.config.optics_of(dataset))

    def _require_few_enough(self, paths: dict[str, list[str]]) -> None:
        config, snapshots = self.config, 0
        for name, found in paths.items():
            each = len(config.masks) * len(config.noise) if config.datasets[name].scenes else 1
            snapshots += len(found) * each
        count = snapshots * len(config.methods) * len(config.seeds)
        require(count <= MAX_RUNS, f"it names {count:,} runs, past the limit of {MAX_RUNS:,}")

    def _simulated(self, dataset: Dataset, paths: list[str]) -> Iterator[tuple[Labels, Snapshot]]:
        masks, levels = self.config.masks, self.config.noise
        request = self._request(dataset)
        geometry = resolve_geometry(request)
        mask_files = {
            name: self._calibration_file(mask.path, mask.variable, mask.band_axis)
            for name, mask in masks.items()
        }
        scenes = self._scenes(dataset, paths, mask_files.values())
        for scene, mask, level, seed in product(
            scenes, self._wanted("mask", masks), self._wanted("noise", levels), self.seeds
        ):
            noise, bench = levels[level].noise, levels[level].bench
            is_random = noise != Noise() or bench.hot_pixels
            noise_seed = seed if is_random else 0  # without noise, seeds share a snapshot
            mask_seed = 0 if mask_files[mask] else masks[mask].seed
            recipe = Simulation(
                dataset.preparation,
                request,
                noise,
                noise_seed,
                mask_seed,
                bench,
                levels[level].views,
            )
            snapshot = self._snapshot(
                recipe, geometry, scene, mask_files[mask], declare_noise=levels[level].declare
            )
            yield {"scene": scene.name, "mask": mask, "noise": level, "seed": seed}, snapshot

    def _captured(self, dataset: Dataset, paths: list[str]) -> Iterator[tuple[Labels, Snapshot]]:
        if not (self._wanted("mask", [CAPTURED]) and self._wanted("noise", [CAPTURED])):
            return
        mask = self._calibration_file(dataset.mask, dataset.mask_variable, dataset.mask_band_axis)
        dark, camera = map(self._calibration_file, (dataset.dark, dataset.camera))
        request = self._request(dataset)
        recipe = Capture(request, dataset.saturation, dataset.preparation.wavelengths)
        further = [file for path in paths for file in self._views(dataset, path).in_order]
        for source in self._scenes(dataset, paths, (mask, dark, camera, *further)):
            with about(source.path):
                geometry = resolve_geometry(request, _recorded_geometry(source))
            views = self._views(dataset, source.path)
            snapshot = self._snapshot(recipe, geometry, source, mask, dark, True, camera, views)
            for seed in self.seeds:
                yield (
                    {"scene": source.name, "mask": CAPTURED, "noise": CAPTURED, "seed": seed},
                    snapshot,
                )

    def _views(self, dataset: Dataset, capture: str) -> ViewFiles:
        """A file that is missing fails only its own capture's runs."""

        def file(pattern: str, variable: str | None = None, band_axis: int | None = None) -> Source:
            path = pattern.replace("{scene}", Source(capture, digest="").name)
            return self.digests.source(str(Path(path).expanduser()), variable, band_axis)

        also = tuple(
            (
                file(shot, dataset.variable),
                file(mask, dataset.mask_variable, dataset.mask_band_axis),
            )
            for shot, mask in dataset.also
        )
        side, response = (file(path) if path else None for path in (dataset.side, dataset.response))
        return ViewFiles(also, side, response)

    def _snapshot(
        self,
        recipe: Simulation | Capture,
        geometry: Geometry,
        source: Source,
        mask: Source | None,
        dark: Source | None = None,
        declare_noise: bool = True,
        camera: Source | None = None,
        views: ViewFiles | None = None,
    ) -> Snapshot:
        views = views or ViewFiles()
        if geometry.system not in self._system_keys:  # found by name, so no import leads to it
            self._system_keys[geometry.system] = Fingerprint(geometry.optics).key()
        snapshot_key = key(
            [file and file.identity for file in (source, mask, dark, camera, *views.in_order)],
            describe(recipe),
            declare_noise,
            self._system_keys[geometry.system],
            code_key(STEP_MODULES["simulate"]),
        )
        name = f"{slug(source.name)}-{snapshot_key}"
        return Snapshot(
            name, recipe, source, mask, dark, declare_noise, geometry.is_video, camera, views
        )

    def _calibration_file(
        self, path: str | None, variable: str | None = None, band_axis: int | None = None
    ) -> Source | None:
        """A mask, dark frame or camera file. Without it no run could work, so it is checked now."""
        if not path:
            return None
        source = self.digests.source(str(Path(path).expanduser()), variable, band_axis)
        require(not source.problem, f"{path}: {source.problem}")
        return source

    def _scenes(
        self, dataset: Dataset, paths: list[str], calibration: Iterable[Source | None]
    ) -> list[Source]:
        # A glob may also catch the mask or the dark frame, but one file may hold scene and mask.
        others = {os.path.abspath(source.path) for source in calibration if source}
        paths = [path for path in paths if os.path.abspath(path) not in others] or paths
        by_name: dict[str, str] = {}
        for path in paths:
            name = Source(path, digest="").name
            require(
                name not in by_name,
                f"{by_name.get(name)} and {path} would both be the scene {name!r}; "
                "rename one, or split the data set",
            )
            by_name[name] = path
        return [
            self.digests.source(by_name[name], dataset.variable, dataset.band_axis)
            for name in self._wanted("scene", by_name)
        ]

    def runs(self, snapshot_labels: Labels, snapshot: Snapshot) -> Iterator[Run]:
        scene, seed = slug(snapshot_labels["scene"]), int(snapshot_labels["seed"])
        convention = self.config.convention
        for name in self.method_names:
            method, labels = self.config.methods[name], snapshot_labels | {"method": name}
            solve = external = own = None
            if isinstance(method, PresetMethod):
                solve, method_key = self._solve(name, method, snapshot.video)
                solve = replace(solve, settings=replace(solve.settings, seed=seed))
                cube_key = key(snapshot.name, method_key, seed)
            elif isinstance(method, FunctionMethod):
                own, method_key = self._own_method(name, method)
                cube_key = key(snapshot.name, method_key, seed)
            elif snapshot.simulated:
                external = self._external_cube(method, labels)
                cube_key = key(
                    snapshot.name, external.source.identity, external.source.path, external.scale
                )
            else:
                continue  # another program's cube of a capture has nothing to be scored against
            score_key = key(cube_key, convention, code_key(STEP_MODULES["evaluate"]))
            names = f"{scene}-{cube_key}", f"{scene}-{score_key}"
            yield Run(labels, snapshot, solve, external, convention, *names, own=own)

    def _solve(self, name: str, method: PresetMethod, video: bool) -> tuple[Solve, str]:
        """A method's settings, and the key that tells it from every other method."""
        if (name, video) not in self._solves:
            with about(f"methods.{name}"):
                changes = dict(method.changes)
                trained_by, training = changes.pop("training", None), None
                uncertainty = changes.pop("uncertainty", False)
                require(isinstance(uncertainty, bool), "uncertainty must be true or false")
                settings = resolve(method.preset, changes, video=video)
                if uncertainty:
                    require_supported(settings)
                fingerprint = Fingerprint(settings)
                settings_key = self._key_of(fingerprint)
                if trained_by is not None:
                    prior = learnt_prior(settings)
                    require(prior, "a training is for the prior learnt-tiles, which this lacks")
                    require(not (prior and prior.weights), "give a training or weights, not both")
                    training = plan_training(str(trained_by), self.config, self.digests)
                    settings_key = key(settings_key, training.name)
            # A value that cannot be hashed was still made from the config's text, by hashed code.
            spelling = None if fingerprint.complete else repr(method.changes)
            code = code_key(STEP_MODULES["solve"])
            method_key = key(method.preset, settings_key, spelling, uncertainty, code)
            sources = tuple(self._method_sources(fingerprint))
            solve = Solve(method.preset, settings, sources, training, uncertainty)
            self._solves[name, video] = solve, method_key
        return self._solves[name, video]

    def _own_method(self, name: str, method: FunctionMethod) -> tuple[OwnMethod, str]:
        """The function is not loaded here, so that a fault in it fails only its own runs."""
        if name not in self._own_methods:
            fingerprint = Fingerprint([method.function, list(method.options.values())])
            with about(f"methods.{name}"):
                code_and_files = self._key_of(fingerprint)
            sources = tuple(self._method_sources(fingerprint))
            method_key = key(code_and_files, list(method.options), code_key(OWN_METHOD_MODULE))
            self._own_methods[name] = (
                OwnMethod(method.function, method.options, sources),
                method_key,
            )
        return self._own_methods[name]

    def _key_of(self, fingerprint: Fingerprint) -> str:
        try:
            return fingerprint.key(self.digests.of_file)
        except OSError as error:
            raise InputError(f"{error.filename}: {str(error.strerror).lower()}") from error

    def _method_sources(self, fingerprint: Fingerprint) -> Iterator[Source]:
        # A module's path differs between machines, unless it lies in the study.
        for file in fingerprint.plug_ins:
            if file.absolute().is_relative_to(Path.cwd()):
                yield self.digests.source(os.path.relpath(file))
        for text in fingerprint.texts:
            path = Path(os.path.expanduser(text))
            problem = link_problem(path)
            is_path = problem or isinstance(text, PurePath) or str(path) in self.digests.known
            if named_files(text):
                yield self.digests.source(str(path))
            elif is_path and not os.path.exists(path):
                yield Source.unreadable(str(path), problem or "no such file or directory")

    def _external_cube(self, method: ExternalMethod, labels: Labels) -> External:
        path = re.sub(r"\{(\w+)\}", lambda field: str(labels.get(field[1], field[0])), method.cubes)
        source = self.digests.source(os.path.expanduser(path), method.variable, method.band_axis)
        return External(source, method.scale)


def _recorded_geometry(snapshot: Source) -> Geometry | None:
    """From a stored snapshot's attributes, or from the record beside a file that unprism wrote."""
    if snapshot.problem or snapshot.builtin:
        return None
    path = Path(snapshot.path)
    record = read_record(path)
    attrs = record.attrs if record else own_attrs(path)
    if not attrs and formats.is_hdf_or_netcdf(path):
        with suppress(Exception):  # a damaged file is still planned, and its job names the cause
            attrs = restored(formats.contents(path).attrs)
    return build(Geometry, attrs["geometry"]) if "geometry" in attrs else None
