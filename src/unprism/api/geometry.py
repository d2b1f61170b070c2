"""Decides a camera's geometry: from what was asked for, then a file's record, then the data."""

import warnings
from dataclasses import asdict, dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from unprism.calibration.dispersion_step import shown_step
from unprism.calibration.pattern import Pattern, clearly_positive, has_pattern
from unprism.errors import InputError, MismatchError
from unprism.limits import check_size
from unprism.optics import Geometry, Operator
from unprism.optics.mask_stack import SNAP, StackLayout, stack_layout
from unprism.optics.systems import MAX_STEP, Shape

Direction = Literal["right", "left", "up", "down"]
# By the axis, and by whether later bands lie further along it.
DIRECTIONS: dict[tuple[int, bool], Direction] = {
    (-1, True): "right",
    (-1, False): "left",
    (-2, True): "down",
    (-2, False): "up",
}
# Given offsets agree with those of a mask stack if they are within this many pixels.
SAME_OFFSET = 0.3


@dataclass(frozen=True)
class GeometryRequest:
    """Geometry's fields as a user gave them. None means not given."""

    system: str | None = None
    step: float | None = None
    direction: str | None = None
    offsets: tuple[float, ...] | None = None
    bands: int | None = None

    def __post_init__(self) -> None:
        if self.direction:
            object.__setattr__(self, "direction", self.direction.lower())
        checked = self.over(Geometry())
        if self.system:
            object.__setattr__(self, "system", checked.system)

    @property
    def gives_spacing(self) -> bool:
        return self.step is not None or self.offsets is not None

    def over(self, base: Geometry) -> Geometry:
        """`base` with what was given in place of its own values."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return replace(base, **given)


def resolve_geometry(
    request: GeometryRequest,
    recorded: Geometry | None = None,
    *,
    mask: Tensor | None = None,
    snapshot: Tensor | None = None,
    scene: Shape | None = None,
    wavelength_count: int | None = None,
) -> Geometry:
    """What was given always stands; if the data contradict it, that is an error.

    The rest comes from a snapshot's record. Without one, it comes from the (n, row, col) mask and
    the (row, col) snapshot, or the shape of the scene to simulate; and last from the defaults.
    """
    if recorded is not None:
        return _over_record(request, recorded)
    geometry = request.over(Geometry())
    if mask is None or geometry.system not in ("cassi", "dual"):
        return geometry
    if len(mask) > 1:
        if geometry.system == "cassi" and snapshot is not None and mask.shape[1:] == snapshot.shape:
            return _from_stack_and_snapshot(request, mask, snapshot)
        if geometry.system == "cassi" and scene is not None:
            return _from_stack_and_scene(request, mask, scene)
        return geometry
    if snapshot is None:
        return geometry
    if not request.gives_spacing:
        geometry = _with_shown_step(geometry, mask, snapshot, request.bands or wavelength_count)
    if geometry.system == "cassi" and not (geometry.bands or geometry.offsets):
        return replace(geometry, bands=wavelength_count)
    return geometry


def operator_for(geometry: Geometry, mask: Tensor, snapshot: Tensor) -> Operator:
    """H for a (row, col) snapshot, with the cube that the sizes imply."""
    shape = geometry.optics.cube_shape((snapshot.shape[0], snapshot.shape[1]), mask, geometry)
    check_size(shape)
    return replace(
        geometry.optics.operator(shape, mask, geometry), length=snapshot.shape[geometry.axis]
    )


def _over_record(request: GeometryRequest, recorded: Geometry) -> Geometry:
    geometry = request.over(recorded)
    if geometry == recorded and not (request.step and recorded.offsets):
        return geometry
    # The band count followed from what has now changed. Offsets would overrule a given step.
    offsets = None if request.step else recorded.offsets
    return request.over(replace(recorded, bands=None, offsets=offsets))


def _pattern(snapshot: Tensor) -> Pattern:
    valid = snapshot.isfinite()
    y = snapshot.where(valid, 0)
    return Pattern(y / (y.abs().max() + 1e-37), valid)


def _with_shown_step(
    geometry: Geometry, mask: Tensor, snapshot: Tensor, bands: int | None
) -> Geometry:
    """The default step, unless the snapshot shows another. `bands` is a count that was given."""
    spread = snapshot.shape[geometry.axis] - mask.shape[geometry.axis]
    if geometry.system == "dual":
        spread = -spread
    if spread <= 0 or (bands and geometry.spread(bands) == spread) or not has_pattern(mask):
        return geometry

    def with_step(step: float) -> Operator:
        return operator_for(replace(geometry, step=step, bands=None), mask, snapshot)

    try:
        assumed = with_step(geometry.step)
    except InputError:  # the sizes rule the default out; if no step is found, the caller says so
        assumed = None
    shown = shown_step(
        _pattern(snapshot), mask[0], geometry.axis, assumed, with_step, geometry.step
    )
    if shown is None:
        return geometry
    found = replace(geometry, step=shown.step)
    if shown.certain or (bands and found.spread(bands) == spread):
        return found
    # Any real prism puts lines between the bands, so this must not stop a solve.
    warnings.warn(
        f"the snapshot has narrow spectral lines between the bands of a {geometry.step:g} px step; "
        "--step 1 resolves them",
        stacklevel=2,
    )
    return geometry


def _from_stack_and_snapshot(request: GeometryRequest, stack: Tensor, snapshot: Tensor) -> Geometry:
    """A per-band mask of the snapshot's size: bands that a prism moved, or bands that stay."""
    layouts = {axis: stack_layout(stack, axis) for axis in (-1, -2)}
    axis = max(layouts, key=lambda axis: (layouts[axis].padded, layouts[axis].spread))
    layout, stated = layouts[axis], request.over(Geometry())
    if layout.padded:
        return _agreed(request, layout, axis)

    # Every band has a pattern everywhere, so only the snapshot can tell where its light falls.
    asks_for_prism = bool(request.system or request.direction or request.gives_spacing)
    dispersed = stated
    if layout.spread and not request.gives_spacing:
        dispersed = _shown_geometry(layout, axis)
    pattern = _pattern(snapshot)
    in_place = pattern.match(Operator(stack, (0.0,) * len(stack)))
    has_room = dispersed.spread(len(stack)) < stack.shape[dispersed.axis]
    moved = pattern.match(operator_for(dispersed, stack, snapshot)) if has_room else in_place
    errors = [match.residual(match.in_place).square() for match in (in_place, moved)]
    # The two differ only at the ends of each line, so whole lines vote.
    for_dispersed = (errors[0] - errors[1]).sum(dispersed.axis, keepdim=True)
    if not (asks_for_prism or clearly_positive(for_dispersed)):
        return replace(stated, system="dual")
    if not has_room or clearly_positive(-for_dispersed):
        raise MismatchError(
            "every band of the mask covers the whole snapshot, so nothing was dispersed; "
            "use --optics dual, or --optics video if the bands are frames"
        )
    return _agreed(request, layout, axis) if layout.spread else dispersed


def _from_stack_and_scene(request: GeometryRequest, stack: Tensor, scene: Shape) -> Geometry:
    """A stack that is longer than the scene may show where each band is to land."""
    for axis in (-1, -2):
        if stack.shape[axis] > scene[axis] and (layout := stack_layout(stack, axis)).padded:
            geometry = _agreed(request, layout, axis)
            width = stack.shape[axis] - geometry.spread(len(stack))
            if width != scene[axis]:
                raise MismatchError(
                    f"the mask holds each band where it lands on the detector, for a scene "
                    f"{width} px long in that direction, not {scene[axis]}"
                )
            return geometry
    return request.over(Geometry())


def _agreed(request: GeometryRequest, layout: StackLayout, axis: int) -> Geometry:
    """The geometry that a stack shows, which must be the one given, if any."""
    shown = _shown_geometry(layout, axis)
    geometry = request.over(replace(shown, offsets=None) if request.gives_spacing else shown)
    bands = len(layout.offsets)
    ours, theirs = (torch.tensor(each.band_offsets(bands)) for each in (geometry, shown))
    if geometry.axis != axis or (ours - theirs).abs().max() > SAME_OFFSET:
        step = abs(layout.offsets[-1]) / (bands - 1)
        raise MismatchError(
            f"the mask's bands move {shown.direction} by {step:.3g} px each, on average, which is "
            "not what was given; leave out --step, --offsets and --direction to use the mask's own"
        )
    return geometry


def _shown_geometry(layout: StackLayout, axis: int) -> Geometry:
    forwards = layout.offsets[-1] >= 0
    direction = DIRECTIONS[axis, forwards]
    offsets = [offset if forwards else -offset for offset in layout.offsets]
    step = offsets[-1] / (len(offsets) - 1)
    for rounded in (round(step, digits) for digits in (1, 2, 3)):
        on_step = all(abs(at - rounded * band) <= SNAP for band, at in enumerate(offsets))
        if on_step and 0 < rounded <= MAX_STEP:
            return Geometry(step=rounded, direction=direction)
    return Geometry(direction=direction, offsets=tuple(round(at, 2) + 0.0 for at in offsets))
