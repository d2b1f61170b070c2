"""A finished solve, and how well it explains its snapshot. None of it needs a ground truth."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unprism.calibration import alignment
from unprism.calibration.camera import CalibratedView
from unprism.calibration.first_look import FirstLook
from unprism.calibration.noise import relative_error
from unprism.calibration.verdict import Verdict, judge
from unprism.optics import Operator
from unprism.solvers.side_result import SideFit


@dataclass(frozen=True, eq=False)
class ViewFit:
    """Errors are rms values over the rms of y less its dark level. All else is in y's units."""

    residual: float
    residual_map: Tensor  # y - Hx less the dark level; NaN where a pixel was left out
    alignment: dict[str, float]
    bench: dict[str, float]  # the errors that were found; empty on an ideal bench
    operator: Operator  # as it was found, for the bands that are lit, in the photograph's units
    verdict: Verdict
    exposure: float = 1.0  # over the first shot's
    hot_count: int = 0  # pixels that were found to be hot, and left out
    dark_level: float | None = None
    noise_sigma: float | None = None
    held_out_error: float | None = None
    held_out_map: Tensor | None = None

    def figures(self) -> dict[str, float]:
        """Those that apply, under the names that a store gives them."""
        figures = {
            "residual": self.residual,
            "dark_level": self.dark_level,
            "held_out_error": self.held_out_error,
            "noise_sigma": self.noise_sigma,
        }
        return {name: value for name, value in figures.items() if value is not None}

    def maps(self) -> dict[str, Tensor]:
        maps = {"residual": self.residual_map, "held_out_error": self.held_out_map}
        return {name: values for name, values in maps.items() if values is not None}


@dataclass(frozen=True, eq=False)
class Result:
    x: Tensor  # (band, row, col), in the snapshot's units
    fits: tuple[ViewFit, ...]  # one for each view
    history: tuple[dict[str, float], ...]
    side: SideFit | None = None


def assess(camera: CalibratedView, x: Tensor, look: FirstLook) -> ViewFit:
    view, found = camera.view, camera.found
    residual = camera.y - camera.operator.forward(x)
    mask_peak = view.y_scale / view.scale
    noise_sigma = held_out_error = held_out_map = None
    if found.held_out_error is not None:
        held_out_error = float(relative_error(found.held_out_error, camera.y, camera.held_out))
        held_out_map = found.held_out_error.where(camera.held_out, torch.nan) * view.y_scale
    if camera.options.estimate_noise:
        noise_sigma = float(found.variance.mean().sqrt()) * view.y_scale
    return ViewFit(
        residual=float(relative_error(residual, camera.y, camera.valid)),
        residual_map=residual.where(camera.valid, torch.nan) * view.y_scale,
        alignment=alignment.describe(found.pose, view.operator.mask),
        bench=found.bench.describe(view.operator, mask_peak) | look.band_changes(),
        operator=camera.operator.with_mask(camera.operator.mask * mask_peak / found.exposure),
        verdict=judge(camera, x),
        exposure=found.exposure * view.scale / look.views[0].scale,
        hot_count=camera.hot_count(),
        dark_level=float(found.dark) * view.y_scale if view.finds_dark else None,
        noise_sigma=noise_sigma,
        held_out_error=held_out_error,
        held_out_map=held_out_map,
    )
