"""A view with what is known of its camera: what a round solves with, and learns more of."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from unprism.calibration import alignment, refinement
from unprism.calibration.findings import Calibration
from unprism.calibration.fixed_pattern import with_pattern
from unprism.calibration.noise import (
    estimate_variance,
    fidelity_weights,
    first_variance,
    relative_error,
)
from unprism.calibration.options import SelfCalibration
from unprism.calibration.outliers import hot_in_fit
from unprism.calibration.scaled_view import ScaledView
from unprism.filters import blur
from unprism.optics import Operator


@dataclass(frozen=True, eq=False)
class CalibratedView:
    """While `calibrating`, pixels are held out, and the noise and the pose are estimated."""

    view: ScaledView
    found: Calibration
    options: SelfCalibration
    calibrating: bool

    @cached_property
    def operator(self) -> Operator:
        return found_operator(self.view.operator, self.found)

    @cached_property
    def y(self) -> Tensor:
        """The snapshot less its dark level."""
        return self.view.y - self.found.dark

    @property
    def holds_out(self) -> bool:
        return self.calibrating and self.options.holdout > 0

    @cached_property
    def valid(self) -> Tensor:
        hot = self.found.hot
        return self.view.valid if hot is None else self.view.valid & ~hot

    @cached_property
    def held_out(self) -> Tensor:
        return self.view.held_out & self.valid

    @cached_property
    def fitted(self) -> Tensor:
        return self.valid & ~self.unseen if self.holds_out else self.valid

    @cached_property
    def unseen(self) -> Tensor:
        """The held-out pixels, and until a fit has judged them, those that may be hot."""
        screening = self.view.screening
        # Without noise weights a fit is exact, and any pixel that it has not seen would stand out.
        if screening and self.found.hot is None and self.options.noise_gain:
            return self.held_out | screening.suspects
        return self.held_out

    def hot_count(self) -> int:
        """The pixels that were left out as hot, before the solve and during it."""
        before = self.view.screening.hot.sum() if self.view.screening else 0
        return int(before + (self.view.valid & ~self.valid).sum())

    def weights(self, strength: float, eta: float) -> Tensor:
        variance = self.options.noise_gain * self.found.variance
        return fidelity_weights(variance, self.fitted, strength, eta)

    def cube_noise(self) -> Tensor:
        """The standard deviation that the detector's noise causes in each value of the cube."""
        gain = self.operator.cube_shape[0] * self.operator.mask.square().mean()
        return (self.options.noise_gain * self.found.variance.mean() / gain).sqrt()

    def misfit(self) -> Tensor:
        """Noise and model error as a share of the light, where the snapshot is bright.

        What is there in the dark too says less of the mask, and counts half.
        """
        light, variance = self.y.clamp(min=0) * self.valid, self.found.variance
        excess = ((variance - variance.min() / 2) * light).sum()
        return (excess / light.pow(3).sum().clamp(min=1e-20)).sqrt()

    def mask_error(self, x: Tensor, strength: float) -> Operator | None:
        """A in y = Hx + Ad, for an error d of the mask that has the prior's `strength`."""
        std, pose, bench = self.view.mask_std, self.found.pose, self.found.bench
        if pose.any() or bench.pattern:
            searching = self.calibrating and not self.view.known
            found = alignment.mask_error_std(self.view.operator.mask, pose, bench, searching)
            std = found if std is None else found.maximum(std)
        if self.operator.has_continuous_light:
            least = alignment.photograph_error_std(self.operator.mask, self.misfit())
            std = least if std is None else least.hypot(std)
        if std is None or not self.options.noise_gain:
            return None
        std = std * (self.options.noise_gain**0.5 / strength)
        # Blurred, or a pixel that is wrongly black would leave no room for an error, and stay so.
        return replace(self.operator, mask=blur(x, 1.5) * std * self.found.exposure, smear=None)


def found_operator(nominal: Operator, found: Calibration) -> Operator:
    mask = alignment.posed_mask(nominal.mask, found.pose, found.bench)
    return found.bench.dispersed(nominal.with_mask(mask * found.exposure))


def with_first_variance(
    view: ScaledView, found: Calibration, options: SelfCalibration, x: Tensor
) -> Calibration:
    """x is the start."""
    if view.declared_variance or not options.estimate_noise:
        return found
    residual = view.y - found_operator(view.operator, found).forward(x)
    return replace(found, variance=first_variance(view, residual))


def with_residual(
    camera: CalibratedView,
    x: Tensor,
    more_dark: Tensor | float = 0.0,
    mask_error: Tensor | float = 0.0,
) -> tuple[Calibration, dict[str, Tensor]]:
    """What a fit of x to the snapshot shows of noise and hot pixels, and that fit's figures."""
    view, found = camera.view, replace(camera.found, dark=camera.found.dark + more_dark)
    light, fitted = view.y - found.dark, camera.fitted
    residual = light - camera.operator.forward(x) - mask_error
    if camera.calibrating and view.screening and camera.options.noise_gain:  # or the fit is exact
        y, errors = (picture.where(camera.valid, torch.nan) for picture in (light, residual))
        hot = hot_in_fit(y, errors, camera.unseen, view.screening, camera.operator)
        found = replace(found, hot=hot if found.hot is None else hot | found.hot)
        camera = replace(camera, found=found)
        view = replace(view, valid=camera.valid, held_out=camera.held_out)
    fitted = fitted & camera.valid
    figures = {"residual": relative_error(residual, light, fitted)}
    if camera.holds_out:
        figures["held_out_error"] = relative_error(residual, light, view.held_out)
        found = replace(found, held_out_error=residual * view.held_out)
        if camera.options.estimate_noise:
            found = replace(found, variance=estimate_variance(view, residual, fitted))
    return found, figures


def with_refined_optics(
    camera: CalibratedView,
    found: Calibration,
    x: Tensor,
    whiten: Callable[[Tensor], Tensor],
    index: int,
    strength: float,
) -> Calibration:
    """`found`, with the pose and the bench's errors after round `index`, of this `strength`."""
    view = camera.view
    if not camera.calibrating:
        return found
    if view.known and camera.options.bench:  # frames of the mask cannot show the scene's pattern
        return replace(found, bench=with_pattern(found.bench, view.operator, x))
    if view.known:
        return found
    y = (view.y - found.dark) / found.exposure
    return refinement.refined(
        view.operator, y, x, camera.fitted, whiten, found, camera.options, index, strength
    )
