"""The Θ step: fit the untrained network to x - b and to y."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.adam import adam

from unprism.optics import Operator
from unprism.priors.basis import Basis
from unprism.priors.networks import initialize
from unprism.solvers.settings import Settings, value_at

SIDE_MULTIPLE = 16
Crop = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class Target:
    """x - b, and the snapshot that it leaves unexplained, for the loss's two terms."""

    cube: Tensor
    unexplained: Tensor
    weights: Tensor
    operator: Operator

    def errors(self, output: Tensor, crop: Crop) -> Tensor:
        """MSE(T, x - b) and the weighted MSE(HT, y), with T taken as x - b outside the crop."""
        change = (output - self.cube[:, *crop]).contiguous()
        local = self.operator.with_mask(self.operator.mask[:, *crop])
        spans = zip(crop, local.detector_shape, strict=True)
        lit = tuple(slice(span.start, span.start + length) for span, length in spans)
        misfit = (local(change) - self.unexplained[lit]).square() * self.weights[lit]
        return torch.stack([change.square().mean(), misfit.mean()])


class NetworkStep:
    """One round's fit. Θ and Adam's moments are flat tensors, as a checkpoint holds them."""

    def __init__(
        self, settings: Settings, like: Tensor, stored: dict[str, Tensor], random: torch.Generator
    ) -> None:
        assert settings.network is not None
        self.settings, self.fit, self.random = settings, settings.fit, random
        self.network = settings.network.build(len(like))
        self.shapes = {name: value.shape for name, value in self.network.named_parameters()}
        if "adam" not in stored:
            initialize(self.network, random)
            theta = torch.cat([value.detach().flatten() for value in self.network.parameters()])
            moments = theta.new_zeros(2, len(theta))
            stored = {"theta": theta, "adam": moments, "adam_steps": torch.zeros(1)}
        self.theta, self.moments, self.steps = (
            stored[name].to(like.device, copy=True) for name in ("theta", "adam", "adam_steps")
        )
        self.theta.requires_grad_()
        self.network.to(like.device)
        self.device_random = torch.Generator(like.device)
        self.device_random.manual_seed(int(torch.randint(2**62, (), generator=random)))

    def stored(self) -> dict[str, Tensor]:
        optimizer = {} if self.fit.restart else {"adam": self.moments, "adam_steps": self.steps}
        return {"theta": self.theta.detach()} | optimizer

    @torch.enable_grad()
    def __call__(
        self, target: Target, basis: Basis, index: int, tick: Callable[[], None]
    ) -> Tensor:
        """Train, and return T.

        With `keep_every`, T is the last output looked at whose snapshot error was under 1.1 times
        that of the one kept before, which guards against Adam's occasional spikes.
        """
        fit, progress, cube = self.fit, self.settings.progress(index), target.cube
        mu, rate = value_at(fit.mu, progress), value_at(fit.learning_rate, progress)
        shares = cube.new_tensor([1.0, fit.rho / mu] if mu else [0.0, 1.0])
        noise = fit.input_noise * value_at(self.settings.strength, progress)
        source = cube if fit.input == "estimate" else self._fixed_noise(cube)
        kept, kept_error = cube, cube.new_full((), torch.inf)

        for step in range(fit.steps_in(index)):
            crops = [self._crop(cube) for _ in range(fit.batch)]
            inputs = torch.stack([source[:, *crop] for crop in crops])
            outputs = self._run(self._add_noise(inputs, noise, basis))
            errors = torch.stack(list(map(target.errors, outputs.unbind(), crops))).mean(0)
            self._descend(shares @ errors, rate)
            if fit.keep_every and (step + 1) % fit.keep_every == 0:
                better = errors[1].detach() < 1.1 * kept_error
                kept = torch.where(better, outputs[0].detach(), kept)
                kept_error = torch.where(better, errors[1].detach(), kept_error)
            tick()

        with torch.no_grad():
            return (self._run(source[None])[0] if kept is cube else kept).contiguous()

    def _descend(self, loss: Tensor, rate: float) -> None:
        # The optimizer class would import the compiler, which takes as long as a small solve.
        gradients, (first, second) = list(torch.autograd.grad(loss, self.theta)), self.moments
        adam(
            [self.theta.detach()], gradients, [first], [second], [], [self.steps[0]], lr=rate,
            beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0, amsgrad=False, maximize=False,
            fused=True,
        )  # fmt: skip

    def _fixed_noise(self, like: Tensor) -> Tensor:
        random = torch.Generator().manual_seed(self.settings.seed)
        return (0.1 * torch.rand(like.shape, generator=random)).to(like)

    def _draw(self, count: int) -> int:
        return int(torch.randint(count, (), generator=self.random))

    def _crop(self, cube: Tensor) -> Crop:
        def span(length: int) -> slice:
            size = min(self.fit.crop or length, length)
            start = self._draw(length - size + 1)
            return slice(start, start + size)

        return span(cube.shape[1]), span(cube.shape[2])

    def _add_noise(self, inputs: Tensor, level: float, basis: Basis) -> Tensor:
        """Noise that is white in the basis, as the solver's own errors roughly are."""
        if not level:
            return inputs
        batch, bands, rows, cols = inputs.shape
        rank = bands if basis.synthesis is None else basis.synthesis.shape[1]
        white = inputs.new_empty(rank, batch * rows, cols).normal_(generator=self.device_random)
        noise = basis.to_cube(white).unflatten(1, (batch, rows)).transpose(0, 1)
        return inputs.add(noise, alpha=level)

    def _run(self, inputs: Tensor) -> Tensor:
        # An estimate is shown in any of eight orientations: a scene has no favourite, but H has.
        orientation = self._draw(8) if self.fit.input == "estimate" else 0
        flips = [axis for axis, bit in ((-1, 1), (-2, 2)) if orientation & bit]
        turned = inputs.flip(flips).mT if orientation & 4 else inputs.flip(flips)
        rows, cols = turned.shape[-2:]
        # Twice the multiple at least: batch norm needs more than one value at the coarsest level.
        tall, wide = (max(-n % SIDE_MULTIPLE, 2 * SIDE_MULTIPLE - n) for n in (rows, cols))
        if tall or wide:
            turned = F.pad(turned, (0, wide, 0, tall), mode="replicate")
        parts = self.theta.split([shape.numel() for shape in self.shapes.values()])
        weights = {
            name: part.view(self.shapes[name])
            for name, part in zip(self.shapes, parts, strict=True)
        }
        turned = turned.contiguous(memory_format=torch.channels_last)
        outputs = torch.func.functional_call(self.network, weights, turned)[..., :rows, :cols]
        return (outputs.mT if orientation & 4 else outputs).flip(flips)
