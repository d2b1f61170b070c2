"""The Θ step: fit the network T_Θ to x - b and to y."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.adam import adam

from unprism.errors import require
from unprism.optics import LinearOperator
from unprism.priors.basis import Basis
from unprism.priors.networks import SIDE_MULTIPLE, Architecture, initialize
from unprism.solvers.schedule import Schedule, require_positive, value_at

# The authors' recipe: e is uniform up to this, and an output is kept if its snapshot error is
# under this many times that of the one kept before, which guards against Adam's spikes.
INPUT_NOISE_TOP, KEEP_WITHIN = 0.1, 1.1
ORIENTATIONS = 8
Crop = tuple[slice, slice]


@dataclass(frozen=True)
class NetworkFit:
    """Adam on MSE(T, x - b) + (rho / mu) MSE(HT, y); with mu = 0, on the last term alone."""

    steps: int | tuple[int, ...] = 100  # a tuple gives each round's; its last entry repeats
    mu: Schedule = 0.01
    rho: float = 0.001
    learning_rate: Schedule = 1e-3
    restart: bool = False  # a new network and optimizer every round
    input: Literal["noise", "estimate"] = "noise"
    input_noise: float = 0.0  # fresh noise on the input, times the round's strength
    crop: int = 0  # fit to `batch` random squares of this size a step; 0 fits the whole picture
    batch: int = 1
    keep_every: int = 0  # look at the output this often, and keep it unless Adam has spiked

    def __post_init__(self) -> None:
        steps = self.steps if isinstance(self.steps, tuple) else (self.steps,)
        require(steps and min(steps) >= 0, "steps must not be negative")
        require_positive("mu", self.mu, or_zero=True)
        require_positive("rho", self.rho, or_zero=True)
        require_positive("learning_rate", self.learning_rate)
        require(self.batch >= 1, "batch must be at least 1")
        require(
            not (self.crop and self.keep_every),
            "keep_every compares whole outputs, so it cannot be used with crop; set one to 0",
        )
        require(
            min(self.input_noise, self.crop, self.keep_every) >= 0,
            "input_noise, crop and keep_every must not be negative",
        )

    def steps_in(self, index: int) -> int:
        steps = self.steps
        return steps if isinstance(steps, int) else steps[min(index, len(steps) - 1)]


@dataclass(frozen=True, eq=False)
class NetworkState:
    """Θ and Adam's state are flat, as a checkpoint holds them. A restarting fit keeps no Adam."""

    output: Tensor  # T = T_Θ(e)
    theta: Tensor
    adam: Tensor | None = None  # the first and the second moments
    adam_steps: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Target:
    """x - b, and the residual y - H(x - b) with its weights, for the loss's two terms."""

    cube: Tensor
    residual: Tensor
    weights: Tensor
    operator: LinearOperator

    def errors(self, output: Tensor, crop: Crop) -> Tensor:
        """MSE(T, x - b) and the weighted MSE(HT, y), with T taken as x - b outside the crop."""
        change = (output - self.cube[:, *crop]).contiguous()
        operator, lit = self.operator.cropped(*crop)
        misfit = (operator.forward(change) - self.residual[lit]).square() * self.weights[lit]
        return torch.stack([change.square().mean(), misfit.mean()])


@dataclass(frozen=True, eq=False)
class ThetaStep:
    """The Θ step of round `index`."""

    architecture: Architecture
    fit: NetworkFit
    index: int
    progress: float
    strength: float
    basis: Basis
    seed: int
    random: torch.Generator

    @torch.enable_grad()
    def __call__(
        self, state: NetworkState, target: Target, tick: Callable[[], None]
    ) -> NetworkState:
        fit, cube = self.fit, target.cube
        network = self.architecture.build(len(cube))
        if state.adam is None or state.adam_steps is None:
            state = _drawn(network, cube, self.random)
        assert state.adam is not None and state.adam_steps is not None
        theta, moments, count = (t.clone() for t in (state.theta, state.adam, state.adam_steps))
        theta.requires_grad_()
        network.to(cube.device)
        noise_random = torch.Generator(cube.device).manual_seed(self._draw(2**62))

        mu, rate = value_at(fit.mu, self.progress), value_at(fit.learning_rate, self.progress)
        shares = cube.new_tensor([1.0, fit.rho / mu] if mu else [0.0, 1.0])
        e = cube if fit.input == "estimate" else self._fixed_noise(cube)
        kept, kept_error = cube, cube.new_full((), torch.inf)
        for step in range(fit.steps_in(self.index)):
            crops = [self._crop(cube) for _ in range(fit.batch)]
            inputs = self._add_noise(torch.stack([e[:, *crop] for crop in crops]), noise_random)
            outputs = self._run(network, theta, inputs)
            errors = torch.stack(list(map(target.errors, outputs.unbind(), crops))).mean(0)
            _adam_step(shares @ errors, theta, moments, count, rate)
            if fit.keep_every and (step + 1) % fit.keep_every == 0:
                snapshot_error = errors[1].detach()
                keep = snapshot_error < KEEP_WITHIN * kept_error
                kept = torch.where(keep, outputs[0].detach(), kept)
                kept_error = torch.where(keep, snapshot_error, kept_error)
            tick()

        with torch.no_grad():
            output = self._run(network, theta, e[None])[0] if kept is cube else kept
        optimizer = () if fit.restart else (moments, count)
        return NetworkState(output.contiguous(), theta.detach(), *optimizer)

    def _fixed_noise(self, like: Tensor) -> Tensor:
        random = torch.Generator().manual_seed(self.seed)
        return (INPUT_NOISE_TOP * torch.rand(like.shape, generator=random)).to(like)

    def _draw(self, count: int) -> int:
        return int(torch.randint(count, (), generator=self.random))

    def _crop(self, cube: Tensor) -> Crop:
        def span(length: int) -> slice:
            size = min(self.fit.crop or length, length)
            start = self._draw(length - size + 1)
            return slice(start, start + size)

        return span(cube.shape[1]), span(cube.shape[2])

    def _add_noise(self, inputs: Tensor, random: torch.Generator) -> Tensor:
        """Noise that is white in the basis, as the solver's own errors roughly are."""
        if not self.fit.input_noise:
            return inputs
        batch, bands, rows, cols = inputs.shape
        rank = bands if self.basis.synthesis is None else self.basis.synthesis.shape[1]
        white = inputs.new_empty(rank, batch * rows, cols).normal_(generator=random)
        noise = self.basis.to_cube(white).unflatten(1, (batch, rows)).transpose(0, 1)
        return inputs.add(noise, alpha=self.fit.input_noise * self.strength)

    def _run(self, network: nn.Module, theta: Tensor, inputs: Tensor) -> Tensor:
        # An estimate is shown in any of eight orientations: a scene has no favourite, but H has.
        orientation = self._draw(ORIENTATIONS) if self.fit.input == "estimate" else 0
        flips = [axis for axis, bit in ((-1, 1), (-2, 2)) if orientation & bit]
        transposed = bool(orientation & 4)
        turned = inputs.flip(flips).mT if transposed else inputs.flip(flips)
        rows, cols = turned.shape[-2:]
        # Twice the multiple at least: batch norm needs more than one value at the coarsest level.
        tall, wide = (max(-n % SIDE_MULTIPLE, 2 * SIDE_MULTIPLE - n) for n in (rows, cols))
        if tall or wide:
            turned = F.pad(turned, (0, wide, 0, tall), mode="replicate")
        turned = turned.contiguous(memory_format=torch.channels_last)
        outputs = torch.func.functional_call(network, _unflattened(network, theta), turned)
        outputs = outputs[..., :rows, :cols]
        return (outputs.mT if transposed else outputs).flip(flips)


def first_network_state(
    architecture: Architecture, fit: NetworkFit, x: Tensor, random: torch.Generator
) -> NetworkState:
    state = _drawn(architecture.build(len(x)), x, random)
    return NetworkState(x, state.theta) if fit.restart else state


def _drawn(network: nn.Module, x: Tensor, random: torch.Generator) -> NetworkState:
    initialize(network, random)
    theta = nn.utils.parameters_to_vector(network.parameters()).detach().to(x.device)
    return NetworkState(x, theta, theta.new_zeros(2, len(theta)), theta.new_zeros(1))


def _unflattened(network: nn.Module, theta: Tensor) -> dict[str, Tensor]:
    like = dict(network.named_parameters())
    parts = theta.split([value.numel() for value in like.values()])
    return {name: part.view_as(like[name]) for name, part in zip(like, parts, strict=True)}


def _adam_step(loss: Tensor, theta: Tensor, moments: Tensor, count: Tensor, rate: float) -> None:
    # The optimizer class would import the compiler, which takes as long as a small solve.
    gradients, (first, second) = list(torch.autograd.grad(loss, theta)), moments
    adam(
        [theta.detach()], gradients, [first], [second], [], [count[0]], lr=rate,
        beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0, amsgrad=False, maximize=False,
        fused=True,
    )  # fmt: skip
