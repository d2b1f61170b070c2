"""How a further shot relates to the first: the same scene and prism, at another exposure."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from unprism.calibration.camera import CalibratedView
from unprism.calibration.findings import Calibration
from unprism.calibration.regression import IMPRINT_BLUR
from unprism.calibration.scaled_view import ScaledView
from unprism.errors import MismatchError
from unprism.filters import blur, rms

# A blur of this many pixels leaves little of the masks' patterns, or of noise.
SIGMA = 4.0
# Shots differ if this share of their contrast is not common to them, unless they have hardly any:
# the difference must also be this share of their light. Two masks leave up to a third unshared in a
# scene of fine colours, and another scene leaves two thirds or more.
LARGEST_UNSHARED, LARGEST_DIFFERENCE = 0.5, 0.1


def check_same_scene(view: ScaledView, first: ScaledView) -> None:
    """Whatever the masks, one scene lights the detector alike, up to exposure and dark level."""
    both = (view.valid & first.valid).float()
    lights = [shot.brightness * first.operator.flat_field() for shot in (view, first)]
    lights = [blur(light * both, SIGMA) for light in lights]
    level = blur(first.operator.flat_field() * both, SIGMA)
    ours, theirs = (
        light - level * (light * level).sum() / level.square().sum() for light in lights
    )
    alike = torch.cosine_similarity(ours.flatten(), theirs.flatten(), dim=0).clamp(min=0)
    unshared = float((1 - alike**2).clamp(min=0).sqrt())
    contrast = max(float(a.norm() / b.norm()) for a, b in zip((ours, theirs), lights, strict=True))
    allowed = max(LARGEST_DIFFERENCE, _difference_of_masks(view, first))
    if unshared > LARGEST_UNSHARED and unshared * contrast > allowed:
        raise MismatchError("it shows another scene than the first shot, or the scene has moved")


def _difference_of_masks(view: ScaledView, first: ScaledView) -> float:
    """The most that they can add: in light of one band, where nothing averages their patterns."""
    ours, theirs = (
        shot.operator.mask[:1] / shot.operator.mask[:1].mean() for shot in (view, first)
    )
    return float(rms(blur(ours - theirs, SIGMA)))


def first_exposure_and_dark(view: ScaledView, first: ScaledView) -> tuple[float, float]:
    """From the two pictures alone. A shot's own first dark level is off if its mask has moved."""
    both = view.valid & first.valid
    light = first.y - first.first_dark
    light = light * view.operator.mask.mean() / first.operator.mask.mean()
    if not view.finds_dark:
        return float((view.y * both).sum() / (light * both).sum()), 0.0
    exposure = _contrast(view.y, both).norm() / _contrast(light, both).norm()
    return float(exposure), float(_mean(view.y - exposure * light, both))


def with_matched_exposures(
    cameras: Sequence[CalibratedView], calibrations: Sequence[Calibration], x: Tensor
) -> tuple[Calibration, ...]:
    """Each shot's exposure follows how much brighter it is than x predicts, beside the first."""
    if len(cameras) == 1 or not cameras[0].calibrating:
        return tuple(calibrations)
    smooth, gains = blur(x, IMPRINT_BLUR), []
    both = torch.stack([camera.fitted for camera in cameras]).all(0)
    for camera in cameras:
        y, predicted = camera.y * both, camera.operator.forward(smooth) * both
        if camera.view.finds_dark:  # which would otherwise make up for a wrong exposure
            y, predicted = _contrast(y, both), _contrast(predicted, both)
        gains.append((y * predicted).sum() / predicted.square().sum())
    return tuple(
        replace(found, exposure=found.exposure * float(gain / gains[0]))
        for found, gain in zip(calibrations, gains, strict=True)
    )


def _mean(picture: Tensor, pixels: Tensor) -> Tensor:
    return (picture * pixels).sum() / pixels.sum()


def _contrast(picture: Tensor, pixels: Tensor) -> Tensor:
    """The scene's, without the mask's."""
    return blur((picture - _mean(picture, pixels)) * pixels, SIGMA)


def with_prism_of(first: Calibration, found: Calibration) -> Calibration:
    """A shot keeps only those errors of the bench that belong to its mask."""
    own = {name: getattr(found.bench, name) for name in ("mask_level", "clipping", "pattern")}
    return replace(found, bench=replace(first.bench, **own))
