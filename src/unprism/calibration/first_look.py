"""From a measurement to what its solve starts from: scaled views, and their first calibrations."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.calibration.findings import Calibration
from unprism.calibration.further_shots import check_same_scene, first_exposure_and_dark
from unprism.calibration.options import SelfCalibration
from unprism.calibration.scaled_view import ScaledView, scale_view
from unprism.calibration.side_camera import SideView, side_view
from unprism.calibration.survey import Survey, survey
from unprism.errors import about, require
from unprism.limits import check_shot_count
from unprism.optics import Measurement, View


@dataclass(frozen=True, eq=False)
class FirstLook:
    """The solve has the bands that are lit. The first of them is the cube's `first_band`."""

    views: tuple[ScaledView, ...]
    calibrations: tuple[Calibration, ...]
    first_band: int
    cube_bands: int
    side: SideView | None = None

    def band_changes(self) -> dict[str, float]:
        """At each end, the cube's bands that got no light, or the lit ones that it lacks."""
        lit, changes = len(self.views[0].operator.offsets), dict[str, float]()
        for end, count in (
            ("first", self.first_band),
            ("last", self.cube_bands - self.first_band - lit),
        ):
            if count:
                changes[f"{'spare' if count > 0 else 'cut'}_bands_{end}"] = abs(count)
        return changes

    def as_cube(self, x: Tensor) -> Tensor:
        """Without the bands that the crop cut off, and with dark ones where it left room."""
        after = self.cube_bands - self.first_band - len(x)
        return F.pad(x, (0, 0, 0, 0, self.first_band, after)) if self.first_band or after else x


def first_look(
    measurement: Measurement, options: SelfCalibration, device: torch.device, peak: float | None
) -> FirstLook:
    check_shot_count(len(measurement.views))
    first, views, calibrations = None, list[ScaledView](), []
    for index, shot in enumerate(measurement.views):
        with about(shot.name or f"shot {index + 1}") if index else nullcontext():
            require(
                _layout(shot) == _layout(measurement.views[0]),
                "it has another size or other optics than the first",
            )
            view = scale_view(shot, options, device, peak)
            found = survey(view, options, first)
            pose = found.pose if found.pose.any() else None
            if pose is not None or found.operator.offsets != shot.operator.offsets:
                lit = found.operator.with_mask(shot.operator.mask)
                view = scale_view(replace(shot, operator=lit), options, device, peak, pose)
            if index:
                require(
                    (view.valid & views[0].valid).any(), "it shares no usable pixel with the first"
                )
            if index and options.check:
                check_same_scene(view, views[0])
        first = first or found
        views.append(view)
        calibrations.append(_calibration(view, found, views[0]))
    assert first
    bands, rows, cols = measurement.cube_shape
    side = None
    if picture := measurement.side:
        # Bands that the crop cut off take the response of the nearest that it kept.
        lit_bands = (first.first_band + torch.arange(len(first.operator.offsets))).clamp(
            0, bands - 1
        )
        curves = None if picture.response is None else picture.response[:, lit_bands]
        with about(picture.name):
            side = side_view(picture, curves, (rows, cols), device)
    return FirstLook(tuple(views), tuple(calibrations), first.first_band, bands, side)


def _layout(shot: View) -> tuple[object, ...]:
    operator = shot.operator
    return shot.y.shape, operator.mask.shape, operator.offsets, operator.axis, operator.smear


def _calibration(view: ScaledView, found: Survey, first: ScaledView) -> Calibration:
    """Each view is in units of its own, which its exposure makes up for."""
    exposure, dark = 1.0, view.first_dark
    if view is not first:
        exposure, dark = first_exposure_and_dark(view, first)
    return Calibration(
        pose=found.pose,
        dark=view.y.new_full((1,), dark),
        variance=torch.full_like(view.y, view.declared_variance),
        bench=found.bench,
        exposure=exposure,
    )
