"""Two short solves after the real one, with all of its calibration taken as known.

The *replica* takes the finished cube for a scene, and solves a simulated snapshot of it through a
moved mask. Its error is known. It follows the preset, the mask, the noise and the number of views.

The *thinned* solve goes on from the finished cube without a third of the real pixels. It moves
where the cube hangs on few of them, also in detail that the cube is too smooth to give a replica.
"""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property

import torch
from torch import Tensor

from unprism.calibration import ScaledView
from unprism.calibration.camera import CalibratedView
from unprism.calibration.first_look import FirstLook
from unprism.calibration.side_camera import CalibratedSide
from unprism.errors import require
from unprism.filters import blur
from unprism.optics import Geometry
from unprism.priors.regularizers.motion import Motion
from unprism.priors.regularizers.tiles import Tiles
from unprism.solvers import InnerAdmm, NestedAdmm, Settings, Solver, State
from unprism.solvers.inner import Tick, no_tick
from unprism.solvers.schedule import value_at

# Shares of the solve's inner steps. With the model's filters, they take less time than the solve.
REPLICA_EFFORT, THINNED_EFFORT = 0.45, 0.2
# A replica of fewer steps has not settled, and errs more than its solve did.
SETTLING_STEPS = 30
# Pixels down and right: beyond a mask's grain, and no multiple of a filter array's usual period.
MASK_MOVE = (7, 11)
# From the cube blurred by this many pixels, a short solve errs about as a whole one does.
REPLICA_START_BLUR = 4.0
THINNED_SHARE = 0.35
# The thinned solve is short, and single iterates scatter, so this share of them is averaged.
THINNED_AVERAGE = 0.5
# A place is unseen in so far as it puts less than this share of the usual light on usable pixels.
FAINTLY_SEEN = 0.25
# The prior bridges smaller gaps, such as dust on the mask.
SEEN_BLUR = 3.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """Cubes in the solver's units."""

    x: Tensor
    replica_error: Tensor
    thinned_change: Tensor
    noise_variance: Tensor  # what the detectors' noise causes in each value
    unseen: Tensor  # 1 where no usable pixel gets light from a value's surroundings, 0 as a rule
    shots: int
    has_side: bool
    is_short: bool


def require_supported(settings: Settings, geometry: Geometry | None = None) -> None:
    require(
        geometry is None or geometry.system != "dual",
        "there are no error bars for two dispersers: whole objects take on a wrong spectrum that "
        "fits the snapshot, and no probe finds it; leave out uncertainty",
    )
    require(
        isinstance(settings, InnerAdmm | NestedAdmm)
        and isinstance(settings.prior, Tiles | Motion)
        and not (isinstance(settings, NestedAdmm) and settings.result == "network"),
        "error bars are calibrated only for the inner ADMM with a tiles or motion prior; "
        "use a preset such as fast or default, or leave out uncertainty",
    )


def probe_steps(settings: Settings) -> int:
    """The work of both probes, in the unit in which progress is reported."""
    return sum(probe.rounds * probe.steps for probe in _probe_settings(settings))


@torch.no_grad()
def gather_evidence(solver: Solver, finished: State, tick: Tick = no_tick) -> Evidence:
    for_replica, for_thinned = _probe_settings(solver.settings)
    finished = finished.to(solver.device)
    x = finished.x if finished.mean is None else finished.mean
    probe = _Probe(solver.look, for_thinned, solver.device)
    cameras, side, random = probe._cameras(finished), probe._side(finished), probe._random(-1)

    # All shots lose the same pixels, which keeps their joint data step nearly exact.
    kept = (torch.rand(cameras[0].y.shape, generator=random) >= THINNED_SHARE).to(x.device)
    views = (replace(camera.view, valid=camera.valid & kept) for camera in cameras)
    probe.look = replace(solver.look, views=tuple(views))
    thinned = probe.cube_from(x, finished, tick)

    views = (_simulated(camera, x, random) for camera in cameras)
    probe = _Probe(replace(solver.look, views=tuple(views)), for_replica, solver.device)
    if side:
        light = side.predicted(x)
        probe.side_y = light + side.found.variance**0.5 * _normal(light, random)
    replica = probe.cube_from(blur(x, REPLICA_START_BLUR), finished, tick)

    noise, unseen = _noise_variance(cameras), _unseen(cameras)
    is_short = for_replica.rounds * for_replica.steps < SETTLING_STEPS
    return Evidence(
        x, replica - x, thinned - x, noise, unseen, len(cameras), side is not None, is_short
    )


def _probe_settings(settings: Settings) -> tuple[InnerAdmm, InnerAdmm]:
    """Of the replica and of the thinned solve. A network would only add time."""
    require_supported(settings)
    inner = InnerAdmm(**{field.name: getattr(settings, field.name) for field in fields(InnerAdmm)})
    # Other tilings than the solve's, or the probes would share its errors.
    inner = replace(inner, seed=(inner.seed + 1) % 2**32)
    second_half = value_at(inner.strength, 0.5), value_at(inner.strength, 1.0)
    thinned = replace(inner, strength=second_half, average=THINNED_AVERAGE)
    return _shortened(inner, REPLICA_EFFORT), _shortened(thinned, THINNED_EFFORT)


def _shortened(settings: InnerAdmm, share: float) -> InnerAdmm:
    rounds = max(1, round(share * settings.rounds))
    steps = math.ceil(share * settings.rounds * settings.steps / rounds)
    return replace(settings, rounds=rounds, steps=steps)


@dataclass(frozen=True, eq=False)
class _SimulatedSide(CalibratedSide):
    simulated: Tensor | None = None

    @cached_property
    def y(self) -> Tensor:
        assert self.simulated is not None
        return self.simulated


class _Probe(Solver):
    """A solve of views that are already scaled, which learns nothing more of their cameras."""

    def __init__(self, look: FirstLook, settings: InnerAdmm, device: torch.device) -> None:
        self.look, self.settings, self.device = look, settings, device
        self.side_y: Tensor | None = None  # in place of the side picture, on the cube's grid

    def cube_from(self, start: Tensor, finished: State, tick: Tick) -> Tensor:
        zero = torch.zeros_like(start)
        state = State(0, finished.scale, start, zero, zero, finished.calibrations, finished.side)
        while state.round < self.settings.rounds:
            state = self.step(state, tick)
        return state.x if state.mean is None else state.mean

    def _calibrating(self, state: State) -> bool:
        return False

    def _side(self, state: State) -> CalibratedSide | None:
        side = super()._side(state)
        if side is None or self.side_y is None:
            return side
        return _SimulatedSide(side.view, side.found, simulated=self.side_y)


def _simulated(camera: CalibratedView, x: Tensor, random: torch.Generator) -> ScaledView:
    """The mask moves and the scene stays, so that dim and saturated parts keep their place."""
    view, found = camera.view, camera.found
    moved = view.operator.with_mask(view.operator.mask.roll(MASK_MOVE, (1, 2)))
    camera = replace(camera, view=replace(view, operator=moved))
    y = camera.operator.forward(x) + found.dark + found.variance.sqrt() * _normal(view.y, random)
    if mask_error := camera.mask_error(x, strength=1.0):
        # A pixel of the mask errs alike in all bands that a prism spreads.
        y += mask_error.forward(_normal(x[:1] if moved.disperses else x, random).expand_as(x))
    return replace(camera.view, y=y * view.valid)


def _normal(like: Tensor, random: torch.Generator) -> Tensor:
    return torch.randn(like.shape, generator=random).to(like)


def _noise_variance(cameras: tuple[CalibratedView, ...]) -> Tensor:
    precisions = []
    for camera in cameras:
        operator = camera.operator
        gain = operator.cube_shape[0] * operator.mask.square().mean()
        unmasked = operator.with_mask(torch.ones_like(operator.mask[:1]))
        precisions.append(gain / unmasked.adjoint(camera.found.variance).clamp(min=1e-20))
    return 1 / torch.stack(precisions).sum(0)


def _unseen(cameras: tuple[CalibratedView, ...]) -> Tensor:
    """Both probes start from the cube, and stay there wherever no pixel says otherwise."""
    seen = torch.stack([camera.operator.adjoint(camera.valid.float()) for camera in cameras])
    seen = blur(seen.sum(0), SEEN_BLUR)
    return (1 - seen / (FAINTLY_SEEN * seen.mean())).clamp_(0, 1)
