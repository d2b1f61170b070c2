"""One round of each method. Each returns the next state and its figures, and changes nothing."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unprism.calibration.camera import CalibratedView, refined_pose, with_residual
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser
from unprism.solvers.admm import Admm
from unprism.solvers.data_step import BandedDataStep, DataStep
from unprism.solvers.inner import Coupling, InnerResult, Tick, gap_loop, inner_loop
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
from unprism.solvers.state import State

# The prior's strength stays above this share of the noise that reaches the cube.
NOISE_FLOOR = 0.8
# What `fit.input_noise` is a share of, where there is no prior.
STRENGTH_WITHOUT_PRIOR = 0.1
# For GAP: a pixel's gain over the mean gain, and a cube's value in the solver's units.
FAINTEST_GAIN, BRIGHTEST_SCENE = 0.03, 3.0
Figures = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Round:
    """What stays fixed during round `index`."""

    index: int
    camera: CalibratedView
    random: torch.Generator
    tick: Tick


@dataclass(frozen=True, eq=False)
class _Objective:
    """The prior's strength, the pixels' weights w and the basis E of one round."""

    strength: float
    weights: Tensor
    basis: Basis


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
    objective = replace(objective, weights=objective.weights * ~_too_faint(current.camera))
    data = _data_step(current.camera, state.x, objective, method.eta_in(current.index))
    u = objective.basis.to_coefficients(state.x)
    denoise = _denoiser(method, u, objective, current.random)
    averaged = _rounds_averaged(method, current.index) > 0
    inner = gap_loop(data, denoise, u, state.v, method.steps, averaged, current.tick)
    state = _with_iterates(method, state, current, objective.basis, inner)
    return _recalibrated(replace(state, v=inner.v), current, data, inner, state.x)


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
    basis, eta = objective.basis, method.eta_in(current.index)
    data = _data_step(current.camera, state.x, objective, eta + (coupling.mu if coupling else 0))
    z, v = basis.to_coefficients(state.x), basis.gradient_to_coefficients(state.v)
    admm = Admm(z, z, v, method.eta_in(current.index - 1), method.relaxation).with_penalty(eta)
    denoise = _denoiser(method, z, objective, current.random)
    averaged = _rounds_averaged(method, current.index) > 0
    inner = inner_loop(data, denoise, admm, method.steps, coupling, averaged, current.tick)

    state = _with_iterates(method, state, current, basis, inner)
    state = replace(state, v=basis.gradient_to_cube(inner.v))
    state, figures = _recalibrated(state, current, data, inner, basis.to_cube(inner.solution.z))
    assert inner.residuals
    return state, dict(zip(("inner_primal", "inner_dual"), inner.residuals, strict=True)) | figures


def _nested_round(method: NestedAdmm, state: State, current: Round) -> tuple[State, Figures]:
    assert state.network
    objective, mu = _objective(method, state, current), method.mu_in(current.index)
    previous = state.network
    outer = Admm(state.x, previous.output, state.b, method.mu_in(current.index - 1))
    outer = outer.with_penalty(mu)

    coupling = Coupling(objective.basis.to_coefficients(outer.centre()), mu)
    state, figures = _x_step(method, state, current, objective, coupling)
    point = outer.point(state.x)
    objective = replace(
        objective, strength=value_at(method.strength, method.progress(current.index))
    )
    network = _theta_step(method, state, current, objective, point)
    outer = outer.advanced(state.x, point, network.output)

    figures["outer_primal"], figures["outer_dual"] = outer.residuals(previous.output)
    return replace(state, b=outer.v, network=network), figures


def _network_round(method: NetworkAlone, state: State, current: Round) -> tuple[State, Figures]:
    objective = _Objective(STRENGTH_WITHOUT_PRIOR, current.camera.fitted.float(), Basis())
    network = _theta_step(method, state, current, objective, state.x)
    calibration, figures = with_residual(current.camera, network.output)
    return replace(state, x=network.output, network=network, calibrations=(calibration,)), figures


def _objective(method: PlugAndPlay, state: State, current: Round) -> _Objective:
    camera, index = current.camera, current.index
    scheduled = value_at(method.strength, method.progress(index))
    strength = math.hypot(scheduled, NOISE_FLOOR * camera.cube_noise())
    basis = method.subspace.basis(state.x.detach()) if method.subspace else Basis()
    return _Objective(strength, camera.weights(strength, method.eta_in(index)), basis)


def _data_step(
    camera: CalibratedView, x: Tensor, objective: _Objective, penalty: float
) -> DataStep:
    return BandedDataStep(
        camera.y,
        camera.operator,
        objective.basis,
        objective.weights,
        penalty,
        camera.mask_error(x, objective.strength),
        camera.view.finds_dark,
    )


def _denoiser(
    method: PlugAndPlay, estimate: Tensor, objective: _Objective, random: torch.Generator
) -> Denoiser:
    basis, prox = objective.basis, None
    if method.prior:
        prox = method.prior.denoiser(estimate, objective.strength, basis, random)

    def denoise(noisy: Tensor, guide: Tensor) -> Tensor:
        clean = prox(noisy, guide) if prox else noisy
        return basis.clipped_at_zero(clean) if method.nonnegative else clean

    return denoise


def _theta_step(
    method: WithNetwork, state: State, current: Round, objective: _Objective, cube: Tensor
) -> NetworkState:
    assert state.network
    camera, index = current.camera, current.index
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
    target = Target(cube, residual, objective.weights, camera.operator)
    return step(state.network, target, current.tick)


def _rounds_averaged(method: PlugAndPlay, index: int) -> int:
    """How many of the rounds up to this one count towards the mean."""
    return index + 1 - method.rounds + math.ceil(method.average * method.rounds)


def _with_iterates(
    method: PlugAndPlay, state: State, current: Round, basis: Basis, inner: InnerResult
) -> State:
    mean = state.mean
    if inner.mean is not None:
        latest = basis.to_cube(inner.mean).contiguous()
        share = 1 / _rounds_averaged(method, current.index)
        mean = latest if mean is None else mean.lerp(latest, share)
    return replace(state, x=basis.to_cube(inner.u).contiguous(), mean=mean)


@torch.no_grad()
def _recalibrated(
    state: State, current: Round, data: DataStep, inner: InnerResult, fitted_cube: Tensor
) -> tuple[State, Figures]:
    camera, solution = current.camera, inner.solution
    calibration, figures = with_residual(
        camera, fitted_cube, solution.dark, data.mask_error(solution)
    )
    pose = refined_pose(camera, state.x, solution.dark, data.whiten, current.index)
    return replace(state, calibrations=(replace(calibration, pose=pose),)), figures
