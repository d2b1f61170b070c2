"""What a round minimizes, and the two steps that its loop alternates: data and denoiser."""

import itertools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from unprism.calibration.camera import CalibratedView
from unprism.calibration.side_camera import CalibratedSide
from unprism.priors.basis import Basis
from unprism.priors.regularizers import Denoiser
from unprism.solvers.data_step import (
    BandedDataStep,
    DataStep,
    IterativeDataStep,
    Shot,
    SideDataStep,
)
from unprism.solvers.inner import Tick
from unprism.solvers.joint_step import JointDataStep
from unprism.solvers.methods import PlugAndPlay
from unprism.solvers.side_term import SideTerm
from unprism.solvers.state import State

# The prior's strength stays above this share of the noise that reaches the cube.
NOISE_FLOOR = 0.55
# More views leave less for the prior to remove. These shares of its strength are best with a
# side picture that shows all of the scene, and with each doubling of the shots.
WITH_SIDE, WITH_TWICE_THE_SHOTS = 0.45, 0.6
# Below this share, the inner loop would not get far in the steps that it has.
WEAKEST_SHARE = 0.3
# Clipping at zero costs a quarter of a step, and this often is as good. The last step clips.
STEPS_A_CLIP = 2


@dataclass(frozen=True, eq=False)
class Round:
    """What stays fixed during round `index`."""

    index: int
    cameras: tuple[CalibratedView, ...]
    random: torch.Generator
    tick: Tick
    side: CalibratedSide | None = None


@dataclass(frozen=True, eq=False)
class Objective:
    """The prior's strength, the pixels' weights w and the basis E of one round."""

    strength: float  # that of its middle stage
    weights: tuple[Tensor, ...]  # of each shot
    basis: Basis
    strengths: tuple[float, ...] = ()  # of each stage


def objective_of(method: PlugAndPlay, state: State, current: Round) -> Objective:
    cameras, index = current.cameras, current.index
    noise = sum(camera.cube_noise() ** -2 for camera in cameras) ** -0.5
    share, floor = strength_share(current), NOISE_FLOOR * noise
    scheduled = method.strengths_in(index, cameras[0].view.highlights)
    strengths = tuple(math.hypot(share * strength, floor) for strength in scheduled)
    strength = strengths[len(strengths) // 2]
    basis = method.subspace.basis(state.x.detach()) if method.subspace else Basis()
    weights = tuple(camera.weights(strength, method.eta_in(index)) for camera in cameras)
    return Objective(strength, weights, basis, strengths)


def strength_share(current: Round) -> float:
    share: float = WITH_TWICE_THE_SHOTS ** math.log2(len(current.cameras))
    if side := current.side:
        share *= WITH_SIDE ** (side.seen_share * float(side.usable.any(0).float().mean()))
    return max(share, WEAKEST_SHARE)


def data_step_of(
    method: PlugAndPlay, state: State, current: Round, objective: Objective, penalty: float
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


def denoiser_of(
    method: PlugAndPlay, estimate: Tensor, objective: Objective, current: Round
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
