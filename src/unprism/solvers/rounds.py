"""One round of each method. Each returns the next state and its figures, and changes nothing."""

import itertools
import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unprism.calibration.camera import (
    CalibratedView,
    with_refined_optics,
    with_residual,
)
from unprism.calibration.further_shots import with_matched_exposures, with_prism_of
from unprism.calibration.side_camera import CalibratedSide
from unprism.calibration.side_fit import with_side_variance
from unprism.calibration.side_refinement import refined_side
from unprism.devices import release_gaps
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser
from unprism.solvers.admm import Admm
from unprism.solvers.data_step import (
    BandedDataStep,
    DataSolution,
    DataStep,
    IterativeDataStep,
    Shot,
    SideDataStep,
)
from unprism.solvers.inner import Coupling, InnerResult, Tick, gap_loop, inner_loop
from unprism.solvers.joint_step import JointDataStep
from unprism.solvers.methods import (
    Gap,
    InnerAdmm,
    NestedAdmm,
    NetworkAlone,
    PlugAndPlay,
    Settings,
    WithNetwork,
)
from unprism.solvers.network import NetworkState, Target, ThetaStep
from unprism.solvers.schedule import value_at
from unprism.solvers.side_term import SideTerm
from unprism.solvers.state import State

# The prior's strength stays above this share of the noise that reaches the cube.
NOISE_FLOOR = 0.8
# What `fit.input_noise` is a share of, where there is no prior.
STRENGTH_WITHOUT_PRIOR = 0.1
# For GAP: a pixel's gain over the mean gain, and a cube's value in the solver's units.
FAINTEST_GAIN, BRIGHTEST_SCENE = 0.03, 3.0
# More views leave less for the prior to remove. These shares of its strength are best with a
# side picture that shows all of the scene, and with each doubling of the shots.
WITH_SIDE, WITH_TWICE_THE_SHOTS = 0.45, 0.6
# Below this share, the inner loop would not get far in the steps that it has.
WEAKEST_SHARE = 0.3
# Clipping at zero costs a quarter of a step, and this often is as good. The last step clips.
STEPS_A_CLIP = 2
Figures = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Round:
    """What stays fixed during round `index`."""

    index: int
    cameras: tuple[CalibratedView, ...]
    random: torch.Generator
    tick: Tick
    side: CalibratedSide | None = None


@dataclass(frozen=True, eq=False)
class _Objective:
    """The prior's strength, the pixels' weights w and the basis E of one round."""

    strength: float  # that of its middle stage
    weights: tuple[Tensor, ...]  # of each shot
    basis: Basis
    strengths: tuple[float, ...] = ()  # of each stage


def run_round(method: Settings, state: State, current: Round) -> tuple[State, Figures]:
    match method:
        case Gap():
            return _gap_round(method, state, current)
        case InnerAdmm():
            return _x_step(method, state, current, _objective(method, state, current))
        case NestedAdmm():
            return _nested_round(method, state, current)
        case NetworkAlone():
            return _network_round(method, state, current)
    raise TypeError(f"{type(method).__name__} is not one of the methods")


def _gap_round(method: Gap, state: State, current: Round) -> tuple[State, Figures]:
    objective = _objective(method, state, current)
    weights = zip(objective.weights, current.cameras, strict=True)
    objective = replace(objective, weights=tuple(w * ~_too_faint(camera) for w, camera in weights))
    penalty = method.eta_in(current.index)
    data = _data_step(method, state, current, objective, penalty)
    u = objective.basis.to_coefficients(state.x)
    denoise = _denoiser(method, u, objective, current)
    averaged = min(method.steps, method.steps_averaged(current.index + 1))
    v = state.v.view(-1, *state.v.shape[-2:])
    inner = gap_loop(data, denoise, u, v, method.steps, averaged, current.tick)
    state = _with_iterates(method, state, current, objective.basis, inner)
    solved = replace(inner.solution, z=state.x)
    return _recalibrated(replace(state, v=inner.v.view_as(state.v)), current, data, solved, penalty)


def _too_faint(camera: CalibratedView) -> Tensor:
    """GAP fits each pixel exactly, and so divides its noise by what the mask lets through.

    These are the pixels behind a nearly black mask, if any reads what no scene could give.
    """
    operator = camera.operator
    gain = operator.with_mask(operator.mask.square()).flat_field()  # the diagonal of HHᵀ
    faint = gain < FAINTEST_GAIN * gain.mean()
    impossible = (camera.y < 0) | (camera.y > BRIGHTEST_SCENE * operator.flat_field())
    return faint & (faint & impossible).any()


def _x_step(
    method: InnerAdmm | NestedAdmm,
    state: State,
    current: Round,
    objective: _Objective,
    coupling: Coupling | None = None,
) -> tuple[State, Figures]:
    penalty = method.eta_in(current.index) + (coupling.mu if coupling else 0)
    data = _data_step(method, state, current, objective, penalty)
    state, solved, figures = _inner_steps(method, state, current, objective, data, coupling)
    release_gaps(state.x)
    state, of_fit = _recalibrated(state, current, data, solved, penalty)
    return state, figures | of_fit


def _inner_steps(
    method: InnerAdmm | NestedAdmm,
    state: State,
    current: Round,
    objective: _Objective,
    data: DataStep,
    coupling: Coupling | None,
) -> tuple[State, DataSolution, Figures]:
    """The last data step's solution comes back with z as a cube."""
    basis = objective.basis
    denoise = _denoiser(method, basis.to_coefficients(state.x), objective, current)
    averaged = min(method.steps, method.steps_averaged(current.index + 1))
    # Momentum makes the inner loop unstable, unless it has one shot's exact data step.
    momentum = method.momentum if isinstance(data, BandedDataStep) else 0.0
    inner = inner_loop(
        data,
        denoise,
        _inner_start(method, state, current.index, basis),  # held by no name, so it can be freed
        method.steps,
        coupling,
        averaged,
        current.tick,
        momentum,
    )
    state = _with_iterates(method, state, current, basis, inner)
    assert inner.residuals
    return (
        replace(state, v=basis.gradient_to_cube(inner.v)),
        replace(inner.solution, z=basis.to_cube(inner.solution.z), change=None),
        dict(zip(("inner_primal", "inner_dual"), inner.residuals, strict=True)),
    )


def _inner_start(method: InnerAdmm | NestedAdmm, state: State, index: int, basis: Basis) -> Admm:
    u, v = basis.to_coefficients(state.x), basis.gradient_to_coefficients(state.v)
    return Admm(u, v, method.eta_in(index - 1), method.relaxation).with_penalty(
        method.eta_in(index)
    )


def _nested_round(method: NestedAdmm, state: State, current: Round) -> tuple[State, Figures]:
    assert state.network
    objective, mu = _objective(method, state, current), method.mu_in(current.index)
    before = Admm(state.network.output, state.b, method.mu_in(current.index - 1))

    coupling = Coupling(objective.basis.to_coefficients(before.with_penalty(mu).centre()), mu)
    state, figures = _x_step(method, state, current, objective, coupling)
    point = before.with_penalty(mu).point(state.x)
    release_gaps(point)
    strength = value_at(method.strength, method.progress(current.index))
    objective = replace(objective, strength=_strength_share(current) * strength)
    network = _theta_step(method, state, current, objective, point)
    outer = Admm.after(point, network.output, mu)

    figures["outer_primal"], figures["outer_dual"] = outer.residuals(state.x, before.u)
    return replace(state, b=outer.v, network=network), figures


def _network_round(method: NetworkAlone, state: State, current: Round) -> tuple[State, Figures]:
    (camera,) = current.cameras
    objective = _Objective(STRENGTH_WITHOUT_PRIOR, (camera.fitted.float(),), Basis())
    network = _theta_step(method, state, current, objective, state.x)
    calibration, figures = with_residual(camera, network.output)
    return replace(state, x=network.output, network=network, calibrations=(calibration,)), figures


def _objective(method: PlugAndPlay, state: State, current: Round) -> _Objective:
    cameras, index = current.cameras, current.index
    noise = sum(camera.cube_noise() ** -2 for camera in cameras) ** -0.5
    share, floor = _strength_share(current), NOISE_FLOOR * noise
    strengths = tuple(math.hypot(share * s, floor) for s in method.strengths_in(index))
    strength = strengths[len(strengths) // 2]
    basis = method.subspace.basis(state.x.detach()) if method.subspace else Basis()
    weights = tuple(camera.weights(strength, method.eta_in(index)) for camera in cameras)
    return _Objective(strength, weights, basis, strengths)


def _strength_share(current: Round) -> float:
    share: float = WITH_TWICE_THE_SHOTS ** math.log2(len(current.cameras))
    if side := current.side:
        share *= WITH_SIDE ** (side.seen_share * float(side.usable.any(0).float().mean()))
    return max(share, WEAKEST_SHARE)


def _data_step(
    method: PlugAndPlay, state: State, current: Round, objective: _Objective, penalty: float
) -> DataStep:
    side = None
    if current.side:
        ridge = penalty + current.side.found.variance / objective.strength**2
        side = SideTerm(current.side, objective.basis, ridge)
    shots = [
        Shot(
            camera.y,
            camera.operator,
            objective.basis,
            weights,
            penalty,
            camera.mask_error(state.x, objective.strength),
            camera.view.finds_dark,
            side,
        )
        for camera, weights in zip(current.cameras, objective.weights, strict=True)
    ]
    step: DataStep
    known = None if state.weighted_residual is None else state.weighted_residual / penalty
    if len(shots) > 1:
        step = JointDataStep(shots, method.sweeps, known)
    elif shots[0].operator.couples_lines or (side and side.couples_pixels):
        step = IterativeDataStep(shots, method.sweeps, known)
    else:
        step = BandedDataStep(shots[0])
    return SideDataStep(step, side) if side else step


def _denoiser(
    method: PlugAndPlay, estimate: Tensor, objective: _Objective, current: Round
) -> Denoiser:
    basis, steps = objective.basis, itertools.count()
    of_stages = [
        prior.denoiser(estimate, strength, basis, current.random) if prior else None
        for prior, strength in zip(
            method.priors_in(current.index), objective.strengths, strict=True
        )
    ]

    def denoise(noisy: Tensor, guide: Tensor) -> Tensor:
        step = next(steps)
        of_stage = of_stages[step * len(of_stages) // method.steps]
        clean = of_stage(noisy, guide) if of_stage else noisy
        clips = method.nonnegative and (method.steps - 1 - step) % STEPS_A_CLIP == 0
        return basis.clipped_at_zero(clean) if clips else clean

    return denoise


def _theta_step(
    method: WithNetwork, state: State, current: Round, objective: _Objective, cube: Tensor
) -> NetworkState:
    assert state.network
    camera, index = current.cameras[0], current.index
    residual = camera.view.y - state.calibrations[0].dark - camera.operator.forward(cube)
    step = ThetaStep(
        method.network,
        method.fit,
        index,
        method.progress(index),
        objective.strength,
        objective.basis,
        method.seed,
        current.random,
    )
    target = Target(cube, residual, objective.weights[0], camera.operator)
    return step(state.network, target, current.tick)


def _with_iterates(
    method: PlugAndPlay, state: State, current: Round, basis: Basis, inner: InnerResult
) -> State:
    mean = state.mean
    if inner.mean is not None:
        latest = basis.to_cube(inner.mean).contiguous()
        before, now = (method.steps_averaged(current.index + done) for done in (0, 1))
        mean = latest if mean is None else mean.lerp(latest, 1 - before / now)
    return replace(state, x=basis.to_cube(inner.u).contiguous(), mean=mean)


@torch.no_grad()
def _recalibrated(
    state: State,
    current: Round,
    data: DataStep,
    solution: DataSolution,
    penalty: float,
) -> tuple[State, Figures]:
    """The solution's z is a cube."""
    fitted_cube, calibrations, figures = solution.z, [], []
    for index, (camera, shot) in enumerate(zip(current.cameras, data.shots, strict=True)):
        mask_error = shot.mask_error(solution.multiplier[index])
        found, fit = with_residual(camera, fitted_cube, solution.dark[index], mask_error)
        calibrations.append(with_refined_optics(camera, found, state.x, shot.whiten, current.index))
        figures.append(fit)
    calibrations = [with_prism_of(calibrations[0], found) for found in calibrations]
    state = replace(
        state,
        calibrations=with_matched_exposures(current.cameras, calibrations, state.x),
        weighted_residual=penalty * solution.multiplier if data.is_iterative else None,
    )
    if current.side and current.side.calibrating:
        variance = with_side_variance(current.side, fitted_cube).variance
        camera = replace(current.cameras[0], found=state.calibrations[0])
        side = refined_side(current.side, camera, state.x)
        state = replace(state, side=replace(side, variance=variance))
    return state, {name: torch.stack([f[name] for f in figures]).mean() for name in figures[0]}
