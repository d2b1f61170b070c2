"""Trains the gain network through the solver itself, one generated snapshot an update."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.optim.adam import adam

from unprism.calibration import SelfCalibration
from unprism.errors import UnprismError
from unprism.learning.muon import muon_step
from unprism.learning.scenes import log_uniform
from unprism.optics import Measurement, View
from unprism.priors.basis import Subspace
from unprism.priors.gain_network import GainNetwork, learnt_wiener
from unprism.priors.regularizers.learnt_tiles import LearntTiles
from unprism.priors.regularizers.tiles import Tiles
from unprism.priors.shrinkage import Wiener
from unprism.priors.weights import empty_network
from unprism.solvers import InnerAdmm, Solver

# A scene, and its snapshot.
Example = tuple[Tensor, View]
Examples = Callable[[Generator], Example]
# The rate rises for this many updates, and falls to zero over this share of them.
WARM_UP, FALLING_SHARE = 20, 0.7
# Errors under this, as mean squares, count as solved: easy scenes must not outweigh hard ones.
SOLVED = 2e-5
# Gradients through many steps are now and then huge. Each is cut to the median of this many norms.
NORMS_KEPT = 50
# Only the last round is differentiated, so the network learns where a solve should settle. Its
# strength is drawn from this range.
FIRST_STRENGTH, LAST_STRENGTHS = 0.13, (0.015, 0.04)
# Like the preset `fast`, but shorter. It stands apart so that tuning a preset changes no weights.
SOLVE = InnerAdmm(
    rounds=4,
    steps=18,
    stages=3,
    prior=Tiles(),
    eta=0.002,
    relaxation=1.9,
    nonnegative=True,
    subspace=Subspace(rank=20),
    average=0.1875,
    calibration=SelfCalibration(check=False, find_hot_pixels=False),
)


@dataclass
class Training:
    """All that an update changes. Its random numbers follow from the seed and the count."""

    network: GainNetwork
    moments: dict[str, Tensor]  # for each parameter, the first and the second
    norms: list[float] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)  # each update's error, in dB

    @property
    def done(self) -> int:
        return len(self.losses)


def first_training(weights: dict[str, Tensor] | None, seed: int, device: torch.device) -> Training:
    network = empty_network()
    network.reset(torch.Generator().manual_seed(seed))
    if weights:
        network.load_state_dict(weights)
    network.to(device)
    return Training(
        network, {name: p.new_zeros(2, *p.shape) for name, p in network.named_parameters()}
    )


def update(training: Training, examples: Examples, updates: int, rate: float, seed: int) -> None:
    random = np.random.default_rng([seed, training.done])
    parameters = dict(training.network.named_parameters())
    try:
        loss = _loss(training.network, examples(random), random)
    except UnprismError:  # a crop without light, say
        training.losses.append(math.nan)
        return
    if not loss.requires_grad:  # so noisy that the network had no part in it
        training.losses.append(math.nan)
        return
    gradients = torch.autograd.grad(loss, list(parameters.values()))
    norm = float(torch.nn.utils.get_total_norm(gradients))
    training.losses.append(10 / math.log(10) * float(loss.detach()))
    if not 0 < norm < math.inf:
        return
    training.norms = [*training.norms[1 - NORMS_KEPT :], norm]
    scale = min(1.0, float(np.median(training.norms)) / norm)
    done = training.done
    rate *= min(1, done / WARM_UP) * min(1, (updates - done + 1) / (FALLING_SHARE * updates))
    for (name, values), gradient in zip(parameters.items(), gradients, strict=True):
        first, second = training.moments[name]
        if values.ndim == 2:
            muon_step(values, scale * gradient, first, 2 * rate)
        else:
            adam(
                [values.detach()], [scale * gradient], [first], [second], [],
                [torch.tensor(done - 1.0)], lr=rate, beta1=0.9, beta2=0.98, eps=1e-8,
                weight_decay=0, amsgrad=False, maximize=False, foreach=False,
            )  # fmt: skip


@dataclass(frozen=True)
class _InTraining(Tiles):
    network: GainNetwork | None = None

    def wiener(self, size: int, strength: float, like: Tensor) -> Wiener:
        assert self.network
        return learnt_wiener(self.network, size, self.tilt, strength, like, in_training=True)


def _loss(network: GainNetwork, example: Example, random: Generator) -> Tensor:
    """The log of the mean squared error at the end of a solve, whose last round has a gradient."""
    (x, view), device = example, next(network.parameters()).device
    settings = replace(
        SOLVE,
        strength=(FIRST_STRENGTH, log_uniform(*LAST_STRENGTHS, random)),
        prior=_InTraining(LearntTiles.sizes, LearntTiles.grids, network=network),
        seed=int(random.integers(2**32)),
    )
    solver = Solver(Measurement((replace(view, known=True),)), settings, device)
    with torch.no_grad():
        state = solver.start()
        while state.round < settings.rounds - 1:
            state = solver.step(state)
    with torch.enable_grad():
        state = solver.step(state)
        assert state.mean is not None
        return ((state.mean - x.to(device) / state.scale).square().mean() + SOLVED).log()
