"""What a further shot must share with the first: its scene and its prism."""

from dataclasses import replace

import torch

from unprism.calibration.findings import Calibration
from unprism.calibration.scaled_view import ScaledView
from unprism.errors import MismatchError
from unprism.filters import blur

# A blur of this many pixels leaves little of the masks' patterns, or of noise.
SIGMA = 4.0
# Shots differ if this share of their contrast is not common to them, unless they have hardly any:
# the difference must also be this share of their light.
LARGEST_UNSHARED, LARGEST_DIFFERENCE = 0.3, 0.1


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
    if unshared > LARGEST_UNSHARED and unshared * contrast > LARGEST_DIFFERENCE:
        raise MismatchError("it shows another scene than the first shot, or the scene has moved")


def with_prism_of(first: Calibration, found: Calibration) -> Calibration:
    """A shot keeps only those errors of the bench that belong to its mask."""
    own = {name: getattr(found.bench, name) for name in ("mask_level", "clipping", "pattern")}
    return replace(found, bench=replace(first.bench, **own))
