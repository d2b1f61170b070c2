"""Calibrates a camera from snapshots alone, by pooling what a solve finds in each."""

import statistics
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
import xarray
from torch import Tensor

from unprism.api.camera.file import Camera
from unprism.api.camera.record import CameraRecord
from unprism.api.capture import FAINT_TRACE, capture, measurements
from unprism.api.full_frames import find_cropping
from unprism.api.geometry import GeometryRequest
from unprism.api.inputs import mask_and_hot_pixels
from unprism.api.lit_area import Crop
from unprism.api.progress import progress_bar
from unprism.calibration import alignment
from unprism.data import Array, Raster, optional_values
from unprism.devices import choose_device, solver_memory
from unprism.errors import about, require
from unprism.optics import Geometry, Operator
from unprism.optics.bench import Bench
from unprism.parameters import build
from unprism.solvers import Settings, Solver
from unprism.solvers.solver import calibrating_rounds

# Snapshots of one camera put each band in the same place to well within this many pixels.
WORST_DISAGREEMENT = 0.75


class Disagreement(UserWarning):
    """The snapshots may not be of one camera."""


@dataclass(frozen=True, eq=False)
class _Finding:
    """What one snapshot shows. `lit` has the bands that got light, and the mask's photograph."""

    lit: Operator
    first_band: int
    band_changes: dict[str, float]
    pose: Tensor
    bench: Bench

    @property
    def layout(self) -> tuple[int, int]:
        return self.first_band, len(self.lit.offsets)

    def record(self) -> CameraRecord:
        operator, zeros = self.bench.dispersed(self.lit), (0.0,) * len(self.lit.offsets)
        smear = operator.smear
        return CameraRecord(
            offsets=operator.offsets,
            lateral=smear.lateral if smear else zeros,
            blur=smear.blur if smear else zeros,
            continuous=self.bench.between,
            first_band=self.first_band,
            alignment=alignment.describe(self.pose, self.lit.mask),
        )


def camera_from_snapshots(
    snapshots: Sequence[Raster],
    mask: Raster | None,
    request: GeometryRequest,
    settings: Settings,
    device: str = "auto",
    dark: Raster | None = None,
    saturation: float | None = None,
    wavelengths: Array | None = None,
    progress: bool = False,
) -> Camera:
    """Each snapshot is solved with `settings`. `capture_with` takes the camera that results."""
    first, sensor = snapshots[0], snapshots[0].values.shape[1:]
    for snapshot in snapshots:
        size = snapshot.values.shape[1:]
        require(size == sensor, f"{snapshot.name}: it is {size}, but {first.name} is {sensor}")
        require(len(snapshot.values) == 1, f"{snapshot.name}: it is a stack, not one snapshot")
    # Together they light more bands than any one of them.
    total = replace(first, values=np.nansum([snapshot.values for snapshot in snapshots], 0))
    total = replace(total, values=total.values / len(snapshots))
    crop = Crop(0, 0, *sensor)
    if cropping := find_cropping(total, mask, request, dark, wavelengths):
        crop, mask, request = cropping.crop, cropping.mask, cropping.request
        snapshots, dark = list(map(cropping.of, snapshots)), dark and cropping.of(dark)

    captured = [capture(each, mask, request, dark, saturation, wavelengths) for each in snapshots]
    names = [snapshot.name for snapshot in snapshots]
    if len(set(names)) < len(names):
        names = [f"{name} {index}" for index, name in enumerate(names, 1)]
    findings = _findings(dict(zip(names, captured, strict=True)), settings, device, progress)
    pooled = _pooled(findings)

    photograph = measurements(captured[0])[0].views[0].operator.mask
    peak = float(photograph.max())
    record = replace(
        pooled.record(), bench=pooled.bench.describe(pooled.lit, peak) | pooled.band_changes
    )
    camera = Camera(
        mask=(peak * alignment.posed_mask(photograph / peak, pooled.pose, pooled.bench)).numpy(),
        geometry=build(Geometry, captured[0].attrs["geometry"]),
        record=record,
        sensor=(sensor[0], sensor[1]),
        crop=crop,
        unusable=np.zeros(crop.shape, bool),
        wavelengths=optional_values(captured[0], "wavelength"),
        dark=None if dark is None else dark.values.mean(0),
        measured={name: _measured(found.record()) for name, found in findings.items()},
    )
    if mask and (hot := mask_and_hot_pixels(mask)[1]).any() and hot.shape == photograph.shape:
        through_hot = camera.operator.with_mask(hot.float()).flat_field() > FAINT_TRACE
        camera = replace(camera, unusable=through_hot.numpy())
    return camera


def _findings(
    captured: dict[str, xarray.Dataset], settings: Settings, device: str, progress: bool
) -> dict[str, _Finding]:
    (first_name, first), *_ = captured.items()
    for name, snapshot in captured.items():
        require(
            snapshot.attrs["geometry"] == first.attrs["geometry"]
            and np.array_equal(snapshot["mask"].values, first["mask"].values),
            f"{name} and {first_name} have different masks or steps, so they are not of one camera",
        )
    rounds = calibrating_rounds(settings)
    findings, work = {}, len(captured) * sum(map(settings.work_in, range(rounds)))
    with solver_memory(), progress_bar(work, progress, not progress) as bar:
        for name, snapshot in captured.items():
            with about(name):
                solver = Solver(measurements(snapshot)[0], settings, choose_device(device))
                state = solver.start()
                while state.round < rounds:
                    state = solver.step(state, bar.advance)
            look, found = solver.look, state.calibrations[0]
            lit = look.views[0].operator
            lit, changes = lit.with_mask(lit.mask.cpu()), look.band_changes()
            findings[name] = _Finding(lit, look.first_band, changes, found.pose.cpu(), found.bench)
    return findings


def _pooled(findings: dict[str, _Finding]) -> _Finding:
    """Medians, over the snapshots that agree with most others on which bands are lit."""
    counts = Counter(found.layout for found in findings.values())
    layout = max(counts, key=lambda layout: (counts[layout], layout[1]))
    alike = {name: found for name, found in findings.items() if found.layout == layout}
    benches = [asdict(found.bench) for found in alike.values()]
    poses = [found.pose for found in alike.values() if found.pose.any()]
    offsets = np.median([found.lit.offsets for found in alike.values()], 0)
    first = next(iter(alike.values()))
    pooled = replace(
        first,
        lit=replace(first.lit, offsets=tuple(offsets.tolist())),
        pose=torch.stack(poses).quantile(0.5, 0)
        if 2 * len(poses) >= len(alike)
        else 0 * first.pose,
        bench=Bench(**{name: _shown([bench[name] for bench in benches]) for name in benches[0]}),
    )
    for name, found in alike.items():
        if (gap := np.abs(_places(found) - _places(pooled)).max()) > WORST_DISAGREEMENT:
            warnings.warn(
                f"{name} puts a band {gap:.1f} px from where the snapshots together do; "
                "was the camera changed between them?",
                Disagreement,
                stacklevel=2,
            )
    return pooled


def _shown(values: list[float]) -> float:
    """A dull scene hides an error, so its zero is no measurement unless most scenes give that."""
    shown = [value for value in values if value]
    return statistics.median(shown) if 2 * len(shown) >= len(values) else 0.0


def _places(found: _Finding) -> Array:
    """Where each band's picture of the mask lands, along the dispersion and across it."""
    record, axis = found.record(), found.lit.axis
    shift = record.alignment["shift_down_px"], record.alignment["shift_right_px"]
    return np.stack([np.add(record.offsets, shift[axis]), np.add(record.lateral, shift[-3 - axis])])


def _measured(record: CameraRecord) -> dict[str, list[float]]:
    return {
        "band": [float(record.first_band + band) for band in range(len(record.offsets))],
        "offset": list(record.offsets),
        "lateral": list(record.lateral),
        "blur": list(record.blur),
    }
