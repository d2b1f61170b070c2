"""Signs of a wrong camera in a finished solve. They need no ground truth.

A scene knows nothing of the mask. So neither the cube, nor what a smoothed cube leaves of the
snapshot, should follow the mask's pattern. Noise and a scene's texture do so only by chance, and
each sign multiplies estimates from different pixels, in which chance averages out to zero.
"""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.calibration.pattern import detail, evening_gain
from unprism.calibration.regression import IMPRINT_BLUR
from unprism.filters import blur
from unprism.optics import Operator

# A camera errs alike in all its lines, so this many are enough, and bound the cost.
MOST_LINES = 80
# A leftover of this share of the snapshot's own fine detail does no harm, whatever its pattern.
NEGLIGIBLE = 0.25
# Stray light is sought this many lines to each side, and this many pixels past the end bands.
SIDE, MARGIN = 4, 12
# Stripes of this many lines are dealt out in turn to this many groups.
STRIPE, GROUPS = 4, 4
# The imprint is compared between neighbouring squares of this side.
SQUARE = 6
# Of bands that have a mask each, this many are looked at.
MOST_MASKS = 3


@dataclass(frozen=True)
class Sign:
    """A share of the fine detail that follows the mask, and its scatter by chance."""

    share: float
    standard_error: float


@dataclass(frozen=True)
class StrayLight:
    """The light that the model lacks, or has too much of, at any offset from the mask."""

    whole: Sign
    comb: Sign  # the part that changes from one offset to the next, as misplaced bands make it
    in_other_lines: float  # a share of the whole


@dataclass(frozen=True, eq=False)
class Leftover:
    """What a smoothed cube leaves of the snapshot's fine detail, in the brightest lines."""

    operator: Operator
    smooth: Tensor
    gain: Tensor  # evens the detail out, so that a few strong edges do not outvote the rest
    contrast: Tensor  # its squares sum to one, or less if it is negligible

    def stray_light(self) -> StrayLight:
        operator = self.operator
        pattern, first, last = operator.flat_field(), 0, 0
        if len(operator.mask) == 1:
            pattern = operator.mask[0]
            first, last = math.floor(min(operator.offsets)), math.ceil(max(operator.offsets))
        pattern = _unit(detail(pattern)).movedim(operator.axis, -1)
        contrast = self.contrast.movedim(operator.axis, -1)
        group = torch.arange(len(contrast), device=contrast.device) // STRIPE % GROUPS
        groups = torch.stack([contrast * (group == k)[:, None] for k in range(GROUPS)])
        profiles = _correlation(groups, pattern, first - MARGIN, last + MARGIN)
        # Light at one offset correlates at all that the mask's own cells reach.
        spread = _correlation(pattern[None], pattern, -MARGIN, MARGIN)
        whole, in_line = _agreement(profiles, spread), _agreement(profiles[:, SIDE], spread)
        return StrayLight(
            whole=whole,
            comb=_agreement(profiles.diff(), spread.diff()),
            in_other_lines=1 - in_line.share / whole.share if whole.share > 0 else 0.0,
        )

    def beside_pattern(self) -> tuple[Sign, "Leftover"]:
        """By what share the model's own pattern is stronger in the snapshot, and all the rest."""
        operator = self.operator
        model = operator.with_mask(operator.mask - operator.mask.mean()).forward(self.smooth)
        model = detail(model) * self.gain
        influence = model / (model.square().sum() + 1e-20)
        excess = (influence * self.contrast).sum()
        rest = self.contrast - excess * model
        errors = F.avg_pool2d((influence * rest)[None], SQUARE, ceil_mode=True, divisor_override=1)
        return Sign(float(excess), float(errors.norm())), replace(self, contrast=rest)


def leftover(operator: Operator, y: Tensor, valid: Tensor, x: Tensor) -> Leftover:
    """y has no dark level."""
    across = -3 - operator.axis
    lines = y.shape[across]
    if lines > MOST_LINES:
        light = (y * valid).sum(operator.axis).unfold(0, MOST_LINES, 1).sum(1)
        first = int(light.argmax())
        mask, y, valid, x = (
            part.narrow(across, first, MOST_LINES) for part in (operator.mask, y, valid, x)
        )
        operator = operator.with_mask(mask)
        if operator.smear:
            # The outer lines get light from those that were cut away.
            reach = math.ceil(max(map(abs, operator.smear.lateral))) + 1
            line = torch.arange(MOST_LINES, device=y.device).unsqueeze(operator.axis)
            valid = valid & (line >= reach) & (line < MOST_LINES - reach)
    smooth = blur(x, IMPRINT_BLUR)
    fine = detail((y - operator.forward(smooth)) * valid) * valid
    gain = evening_gain(fine) * valid
    contrast, floor = fine * gain, NEGLIGIBLE * detail(y * valid) * gain
    total = (contrast.square().sum() + floor.square().sum() + 1e-20).sqrt()
    return Leftover(operator, smooth, gain / total, contrast / total)


def imprint(mask: Tensor, x: Tensor) -> Sign:
    """How much of the cube's fine detail is the mask, or its slope, in any mix at each place."""
    every = math.ceil(len(mask) / MOST_MASKS)
    fine = detail(x.mean(0, keepdim=True) if len(mask) == 1 else x[::every])
    pattern = detail(mask[::every])
    # A mask that has moved differs from its photograph by its slopes.
    slopes = [pattern.roll(-1, axis) - pattern.roll(1, axis) for axis in (-2, -1)]
    regressors = torch.stack([pattern, *slopes])
    regressors = regressors / (regressors.square().mean((2, 3), keepdim=True).sqrt() + 1e-20)
    local = F.avg_pool2d(regressors * (fine * evening_gain(fine)), SQUARE, ceil_mode=True)
    pairs = (local[..., 1:, :] * local[..., :-1, :]), (local[..., 1:] * local[..., :-1])
    products = torch.cat([pair.sum(0).flatten() for pair in pairs])
    count = max(len(products), 1)
    return Sign(float(products.sum()) / count, float(products.norm()) / count)


def _unit(picture: Tensor) -> Tensor:
    centred: Tensor = picture - picture.mean()
    return centred / (centred.square().sum().sqrt() + 1e-20)


def _correlation(pictures: Tensor, pattern: Tensor, first: int, last: int) -> Tensor:
    """(picture, line, place), with the pattern moved by up to SIDE lines, and `first` to `last`."""
    lines, length = pictures.shape[-2:]
    size = lines + 2 * SIDE, max(length - first, pattern.shape[-1] + last)
    spectrum = torch.fft.rfft2(pictures, size) * torch.fft.rfft2(pattern, size).conj()
    moved = torch.fft.irfft2(spectrum, size).roll((SIDE, -first), (-2, -1))
    return moved[..., : 2 * SIDE + 1, : last - first + 1]


def _agreement(profiles: Tensor, spread: Tensor) -> Sign:
    """The square of the groups' sum, as the products of different groups alone estimate it."""
    flat, reach = profiles.flatten(1), float(spread.square().sum()) + 1e-20
    products = flat @ flat.T / reach
    own = float(products.diagonal().sum())
    share = (float(products.sum()) - own) * GROUPS / (GROUPS - 1)
    independent = flat.shape[1] * float(spread.square().max()) / reach
    # What the groups have in common is no part of chance.
    chance = max(own - share / GROUPS, 0.0)
    return Sign(share, chance * math.sqrt(2 / max(independent, 1)))
