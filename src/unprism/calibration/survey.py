"""What a snapshot shows of its camera before any cube is known."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unprism.calibration.band_range import band_offsets
from unprism.calibration.dispersion import Prism, fit_prism
from unprism.calibration.light_profile import light_profile
from unprism.calibration.mask_check import check_mask, check_step
from unprism.calibration.options import SelfCalibration
from unprism.calibration.pattern import REACH, Match, Pattern, has_pattern, is_periodic
from unprism.calibration.photograph import photographed_blur
from unprism.calibration.pose_search import search_pose
from unprism.calibration.scaled_view import ScaledView
from unprism.errors import MismatchError
from unprism.optics import Operator
from unprism.optics.bench import Bench
from unprism.optics.warp import DOWN, GROWTH, POSE_SIZE, RIGHT, TURN, warp

# The prism is fitted to a profile that explains this many times what chance would.
CLEAR_PROFILE = 7.0
# Fewer bands make no comb, and the fit's cost grows with the cube of the spread.
FEWEST_BANDS, WIDEST_SPREAD = 6, 160
# A fit has gone astray if its prism explains less of the mask's pattern than the nominal one does.
# It may keep only this share, since it can have fewer bands to explain it with.
KEPT_SHARE = 0.98
# A calibrated mask has moved if that raises its share by this much, or by this factor. A move of
# 0.3 px does; in real captures, a false one gains up to 0.01, or a factor of 1.2.
OVERRULING_GAIN, OVERRULING_FACTOR = 0.05, 1.5


@dataclass(frozen=True, eq=False)
class Survey:
    """`operator` has the bands that are lit. The first of them is the cube's `first_band`."""

    operator: Operator
    first_band: int
    pose: Tensor
    bench: Bench


def survey(view: ScaledView, options: SelfCalibration, prism_from: Survey | None = None) -> Survey:
    """Check that the mask fits at all, and find its pose and the prism's errors.

    A further shot takes the prism from the first.
    """
    nominal = view.operator
    found = Survey(nominal, 0, nominal.mask.new_zeros(POSE_SIZE), Bench())
    if prism_from:
        found = replace(
            prism_from, operator=prism_from.operator.with_mask(nominal.mask), pose=found.pose
        )
    if view.known:  # the check's search also shows whether the mask has moved since
        options = replace(options, align=options.align and options.check, bench=False)
    if not ((options.check or options.align or options.bench) and has_pattern(nominal.mask)):
        return _if_sizes_fit(found, view, None, prism_from)

    pattern = Pattern(view.y, view.valid)
    unmoved = pattern.match(found.bench.dispersed(found.operator))
    pose, match = search_pose(unmoved)
    prism = _prism(view, pattern, pose) if options.bench and not prism_from else None
    if prism:
        if prism.bench.between == 1:  # real light, and so a real lens
            prism = replace(prism, bench=replace(prism.bench, blur=photographed_blur(nominal.mask)))
        corrected = _with_prism(found, prism)
        if corrected.bench or corrected.operator is not nominal:
            operator = corrected.bench.dispersed(corrected.operator)
            its_pose, its_match = search_pose(pattern.match(operator))
            # A blur is in the photograph already, so a match cannot judge it.
            if prism.bench.blur or its_match.in_place.share > KEPT_SHARE * match.in_place.share:
                found, pose, match = corrected, its_pose, its_match
                if prism.bench.between == 1:
                    pose = _with_move_of_ends(pose, prism, found.operator, nominal)
    if options.check:
        if not (prism_from or view.known):
            # Bands between pixels fill every offset, as a step of 1 does.
            off_pixels = max(abs(found.bench.stretch), abs(found.bench.bow)) > 0.5
            off_pixels &= found.bench.between < 1
            check_step(pattern, nominal, finest=1.5 if off_pixels else 1)
        check_mask(match, view.brightness)
    if options.align and pose.any() and (not view.known or _overrules_calibration(match, unmoved)):
        # No mask lets through more than all the light, or less than none.
        found = replace(found, pose=pose, bench=replace(found.bench, clipping=float(options.bench)))
    return _if_sizes_fit(found, view, prism, prism_from)


def _overrules_calibration(moved: Match, unmoved: Match) -> bool:
    now, before = moved.in_place.share, unmoved.in_place.share
    return now > min(before + OVERRULING_GAIN, OVERRULING_FACTOR * before)


def _prism(view: ScaledView, pattern: Pattern, pose: Tensor) -> Prism | None:
    """None where the snapshot cannot show it."""
    nominal = view.operator
    steps = torch.tensor(nominal.offsets).diff()
    if (
        len(nominal.mask) > 1
        or len(nominal.offsets) < FEWEST_BANDS
        or nominal.detector_shape[nominal.axis] - nominal.mask.shape[nominal.axis] > WIDEST_SPREAD
        or not (bool((steps > 0).all()) or bool((steps < 0).all()))
        or is_periodic(nominal.mask[0], nominal.axis)
    ):
        return None
    # The fit finds a shift for itself, but a turn would only blur its profile.
    turn = torch.zeros_like(pose)
    turn[[TURN, GROWTH]] = pose[[TURN, GROWTH]]
    turned = nominal.with_mask(warp(nominal.mask, turn)) if turn.any() else nominal
    profile = light_profile(pattern, view.y - view.first_dark, turned)
    return fit_prism(profile, nominal) if profile.evidence > CLEAR_PROFILE else None


def _with_prism(found: Survey, prism: Prism) -> Survey:
    nominal = found.operator
    same_bands = prism.count == len(nominal.offsets)
    if same_bands and abs(prism.origin) <= REACH and not _spare_pixels(nominal):
        return replace(found, bench=prism.bench)  # the crop is right, so it is the mask that moved
    first, sign = nominal.offsets[0], math.copysign(1, nominal.offsets[-1] - nominal.offsets[0])
    distances = band_offsets([abs(offset - first) for offset in nominal.offsets], prism.count)
    offsets = tuple(first + sign * (prism.origin + distance) for distance in distances)
    operator = replace(nominal, offsets=offsets, length=nominal.detector_shape[nominal.axis])
    first_band = 0 if same_bands else math.ceil(prism.origin / nominal.step - 0.5)
    return Survey(operator, first_band, found.pose, prism.bench)


def _with_move_of_ends(pose: Tensor, prism: Prism, lit: Operator, nominal: Operator) -> Tensor:
    """Without a comb, the pattern fits as well at any move along the dispersion."""
    sign = math.copysign(1, nominal.offsets[-1] - nominal.offsets[0])
    whole = nominal.offsets[0] + sign * prism.origin - lit.offsets[0]
    pose = pose.clone()
    pose[RIGHT if nominal.axis == -1 else DOWN] = whole + sign * prism.fraction
    return pose


def _spare_pixels(operator: Operator) -> int:
    """By how much the detector is longer than its bands need."""
    return (
        operator.detector_shape[operator.axis]
        - replace(operator, length=None).detector_shape[operator.axis]
    )


def _if_sizes_fit(
    found: Survey, view: ScaledView, prism: Prism | None, prism_from: Survey | None
) -> Survey:
    """A band count that the sizes do not imply must be the one that the snapshot shows."""
    nominal = view.operator
    spare, bands = _spare_pixels(nominal), len(nominal.offsets)
    if view.known or prism_from or not spare:
        return found
    shown = prism.count if prism and prism.sees_an_end else None
    if shown == bands or (shown and 0 < spare < nominal.step):
        return found
    raise MismatchError(
        f"the snapshot is {abs(spare)} px {'longer' if spare > 0 else 'shorter'} than {bands} "
        f"bands at a step of {nominal.step:g} need, and "
        + (f"it shows {shown} bands" if shown else "it does not show where they lie")
        + "; check --step, --bands, --wavelengths and --optics"
    )
