"""One round of each method. Each returns the next state and its figures, and changes nothing."""

from dataclasses import replace

import torch
from torch import Tensor

from unprism.calibration.camera import (
    CalibratedView,
    with_refined_optics,
    with_residual,
)
from unprism.calibration.further_shots import with_matched_exposures, with_prism_of
from unprism.calibration.side_fit import with_side_variance
from unprism.calibration.side_refinement import refined_side
from unprism.devices import release_gaps
from unprism.priors.basis import Basis
from unprism.solvers.admm import Admm
from unprism.solvers.data_step import (
    BandedDataStep,
    DataSolution,
    DataStep,
)
from unprism.solvers.inner import Coupling, InnerResult, gap_loop, inner_loop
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
from unprism.solvers.objective import (
    Objective,
    Round,
    data_step_of,
    denoiser_of,
    objective_of,
    strength_share,
)
from unprism.solvers.schedule import value_at
from unprism.solvers.state import State

# What `fit.input_noise` is a share of, where there is no prior.
STRENGTH_WITHOUT_PRIOR = 0.1
# For GAP: a pixel's gain over the mean gain, and a cube's value in the solver's units.
FAINTEST_GAIN, BRIGHTEST_SCENE = 0.03, 3.0
Figures = dict[str, Tensor]


def run_round(method: Settings, state: State, current: Round) -> tuple[State, Figures]:
    match method:
        case Gap():
            return _gap_round(method, state, current)
        case InnerAdmm():
            return _x_step(method, state, current, objective_of(method, state, current))
        case NestedAdmm():
            return _nested_round(method, state, current)
        case NetworkAlone():
            return _network_round(method, state, current)
    raise TypeError(f"{type(method).__name__} is not one of the methods")


def _gap_round(method: Gap, state: State, current: Round) -> tuple[State, Figures]:
    objective = objective_of(method, state, current)
    weights = zip(objective.weights, current.cameras, strict=True)
    objective = replace(objective, weights=tuple(w * ~_too_faint(camera) for w, camera in weights))
    penalty = method.eta_in(current.index)
    data = data_step_of(method, state, current, objective, penalty)
    u = objective.basis.to_coefficients(state.x)
    denoise = denoiser_of(method, u, objective, current)
    averaged = min(method.steps, method.steps_averaged(current.index + 1))
    v = state.v.view(-1, *state.v.shape[-2:])
    inner = gap_loop(data, denoise, u, v, method.steps, averaged, current.tick)
    state = _with_iterates(method, state, current, objective.basis, inner)
    solved = replace(inner.solution, z=state.x)
    state = replace(state, v=inner.v.view_as(state.v))
    return _recalibrated(state, current, objective, data, solved, penalty)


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
    objective: Objective,
    coupling: Coupling | None = None,
) -> tuple[State, Figures]:
    penalty = method.eta_in(current.index) + (coupling.mu if coupling else 0)
    release_gaps(state.x)
    data = data_step_of(method, state, current, objective, penalty)
    state, solved, figures = _inner_steps(method, state, current, objective, data, coupling)
    state, of_fit = _recalibrated(state, current, objective, data, solved, penalty)
    return state, figures | of_fit


def _inner_steps(
    method: InnerAdmm | NestedAdmm,
    state: State,
    current: Round,
    objective: Objective,
    data: DataStep,
    coupling: Coupling | None,
) -> tuple[State, DataSolution, Figures]:
    """The last data step's solution comes back with z as a cube."""
    basis = objective.basis
    denoise = denoiser_of(method, basis.to_coefficients(state.x), objective, current)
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
    release_gaps(state.x)
    state = _with_iterates(method, state, current, basis, inner)
    assert inner.residuals
    return (
        replace(state, v=basis.gradient_to_cube(inner.v)),
        replace(inner.solution, z=basis.to_cube(inner.solution.z)),
        dict(zip(("inner_primal", "inner_dual"), inner.residuals, strict=True)),
    )


def _inner_start(method: InnerAdmm | NestedAdmm, state: State, index: int, basis: Basis) -> Admm:
    u, v = basis.to_coefficients(state.x), basis.gradient_to_coefficients(state.v)
    return Admm(u, v, method.eta_in(index - 1), method.relaxation).with_penalty(
        method.eta_in(index)
    )


def _nested_round(method: NestedAdmm, state: State, current: Round) -> tuple[State, Figures]:
    assert state.network
    objective, mu = objective_of(method, state, current), method.mu_in(current.index)
    before = Admm(state.network.output, state.b, method.mu_in(current.index - 1))

    coupling = Coupling(objective.basis.to_coefficients(before.with_penalty(mu).centre()), mu)
    state, figures = _x_step(method, state, current, objective, coupling)
    del coupling
    release_gaps(state.x)
    point = before.with_penalty(mu).point(state.x)
    strength = value_at(method.strength, method.progress(current.index))
    objective = replace(objective, strength=strength_share(current) * strength)
    network = _theta_step(method, state, current, objective, point)
    outer = Admm.after(point, network.output, mu)

    figures["outer_primal"], figures["outer_dual"] = outer.residuals(state.x, before.u)
    return replace(state, b=outer.v, network=network), figures


def _network_round(method: NetworkAlone, state: State, current: Round) -> tuple[State, Figures]:
    (camera,) = current.cameras
    objective = Objective(STRENGTH_WITHOUT_PRIOR, (camera.fitted.float(),), Basis())
    network = _theta_step(method, state, current, objective, state.x)
    calibration, figures = with_residual(camera, network.output)
    return replace(state, x=network.output, network=network, calibrations=(calibration,)), figures


def _theta_step(
    method: WithNetwork, state: State, current: Round, objective: Objective, cube: Tensor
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
    objective: Objective,
    data: DataStep,
    solution: DataSolution,
    penalty: float,
) -> tuple[State, Figures]:
    """The solution's z is a cube."""
    fitted_cube, calibrations, figures = solution.z, [], []
    for index, (camera, shot) in enumerate(zip(current.cameras, data.shots, strict=True)):
        mask_error = shot.mask_error(solution.multiplier[index])
        found, fit = with_residual(camera, fitted_cube, solution.dark[index], mask_error)
        found = with_refined_optics(
            camera, found, state.x, shot.whiten, current.index, objective.strength
        )
        calibrations.append(found)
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
