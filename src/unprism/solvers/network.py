"""The Θ step: fit the untrained network to x - b and to y."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from unprism.optics import Operator
from unprism.priors.basis import Basis
from unprism.priors.networks import initialize
from unprism.solvers.settings import Settings, value_at

SIDE_MULTIPLE = 16


class NetworkStep:
    """One round's fit. It starts from, and ends as, flat tensors that a checkpoint can hold."""

    def __init__(
        self, settings: Settings, like: Tensor, stored: dict[str, Tensor], random: torch.Generator
    ) -> None:
        assert settings.network is not None
        self.settings, self.fit, self.random = settings, settings.fit, random
        network = settings.network.build(len(like))
        if self.fit.restart or "theta" not in stored:
            initialize(network, random)
            stored = {}
        self.network = network.to(like.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.parameters: list[Tensor] = list(self.network.parameters())
        self.optimizer = torch.optim.Adam(self.parameters, fused=True)
        self.device_random = torch.Generator(like.device)
        self.device_random.manual_seed(int(torch.randint(2**62, (), generator=random)))
        if stored:
            self._restore(stored)

    def _restore(self, stored: dict[str, Tensor]) -> None:
        sizes = [parameter.numel() for parameter in self.parameters]
        for parameter, value in zip(self.parameters, stored["theta"].split(sizes), strict=True):
            parameter.data.copy_(value.view(parameter.shape))
        if "adam" in stored:
            for parameter, pair in zip(
                self.parameters, stored["adam"].split(sizes, 1), strict=True
            ):
                first, second = (
                    torch.empty_like(parameter).copy_(m.view(parameter.shape)) for m in pair
                )
                step = stored["adam_steps"][0].clone()
                self.optimizer.state[parameter] = {
                    "step": step,
                    "exp_avg": first,
                    "exp_avg_sq": second,
                }

    def stored(self) -> dict[str, Tensor]:
        tensors = {"theta": parameters_to_vector(p.detach().contiguous() for p in self.parameters)}
        if self.optimizer.state and not self.fit.restart:
            states = [self.optimizer.state[parameter] for parameter in self.parameters]
            moments = [
                torch.cat([s[m].flatten() for s in states]) for m in ("exp_avg", "exp_avg_sq")
            ]
            tensors |= {"adam": torch.stack(moments), "adam_steps": states[0]["step"].clone()[None]}
        return tensors

    def __call__(
        self,
        target: Tensor,
        y: Tensor,
        operator: Operator,
        weights: Tensor,
        basis: Basis,
        index: int,
        tick: Callable[[], None],
    ) -> Tensor:
        """Train, and return T.

        With `keep_every`, T is the last of the outputs looked at whose snapshot error was under
        1.1 times that of the one kept before, which guards against Adam's occasional spikes.
        """
        fit, progress = self.fit, self.settings.progress(index)
        mu = value_at(fit.mu, progress)
        target_share, y_share = (1.0, fit.rho / mu) if mu else (0.0, 1.0)
        self.optimizer.param_groups[0]["lr"] = value_at(fit.learning_rate, progress)
        noise = fit.input_noise * value_at(self.settings.strength, progress)
        source = target if fit.input == "estimate" else self._fixed_noise(target)
        unexplained = y - operator.forward(target)
        kept, kept_error = target, target.new_full((), torch.inf)

        for step in range(fit.steps_in(index)):
            crops = [self._crop(operator) for _ in range(fit.batch)]
            inputs = torch.stack([source[:, rows, cols] for rows, cols in crops])
            outputs = self._run(self._add_noise(inputs, noise, basis), self._orientation())
            changes = outputs - torch.stack([target[:, rows, cols] for rows, cols in crops])
            loss = target_share * changes.square().mean()
            y_error = (
                sum(
                    _snapshot_error(change, unexplained, weights, operator, crop)
                    for change, crop in zip(changes.unbind(), crops, strict=True)
                    if y_share
                )
                / len(crops)
                + 0 * kept_error.sign()
            )
            self.optimizer.zero_grad()
            (loss + y_share * y_error).backward()
            self.optimizer.step()
            if fit.keep_every and (step + 1) % fit.keep_every == 0:
                better = y_error.detach() < 1.1 * kept_error
                kept = torch.where(better, outputs[0].detach(), kept)
                kept_error = torch.where(better, y_error.detach(), kept_error)
            tick()

        if kept is not target:
            return kept.contiguous()
        with torch.no_grad():
            return self._run(source[None], self._orientation())[0].contiguous()

    def _fixed_noise(self, like: Tensor) -> Tensor:
        random = torch.Generator().manual_seed(self.settings.seed)
        return (0.1 * torch.rand(like.shape, generator=random)).to(like)

    def _crop(self, operator: Operator) -> tuple[slice, slice]:
        spans = []
        for length in operator.cube_shape[1:]:
            size = min(self.fit.crop or length, length)
            start = int(torch.randint(length - size + 1, (), generator=self.random))
            spans.append(slice(start, start + size))
        return spans[0], spans[1]

    def _add_noise(self, inputs: Tensor, level: float, basis: Basis) -> Tensor:
        """Noise that is white in the basis, as the solver's own errors roughly are."""
        if not level:
            return inputs
        batch, bands, rows, cols = inputs.shape
        rank = bands if basis.synthesis is None else basis.synthesis.shape[1]
        white = inputs.new_empty(rank, batch * rows, cols).normal_(generator=self.device_random)
        return inputs.add(
            basis.to_cube(white).unflatten(1, (batch, rows)).transpose(0, 1), alpha=level
        )

    def _orientation(self) -> int:
        """An estimate is shown in any of eight orientations: a scene has no favourite, H has."""
        return int(torch.randint(8, (), generator=self.random)) * (self.fit.input == "estimate")

    def _run(self, inputs: Tensor, orientation: int) -> Tensor:
        flips = [axis for axis, bit in ((-1, 1), (-2, 2)) if orientation & bit]
        turned = inputs.flip(flips).mT if orientation & 4 else inputs.flip(flips)
        rows, cols = turned.shape[-2:]
        # Twice the multiple at least: batch norm needs more than one value at the coarsest level.
        tall, wide = (max(-n % SIDE_MULTIPLE, 2 * SIDE_MULTIPLE - n) for n in (rows, cols))
        if tall or wide:
            turned = F.pad(turned, (0, wide, 0, tall), mode="replicate")
        outputs: Tensor = self.network(turned.contiguous(memory_format=torch.channels_last))
        outputs = outputs[..., :rows, :cols]
        return (outputs.mT if orientation & 4 else outputs).flip(flips)


def _snapshot_error(
    change: Tensor,
    unexplained: Tensor,
    weights: Tensor,
    operator: Operator,
    crop: tuple[slice, slice],
) -> Tensor:
    """The weighted MSE(HT, y) on the pixels that a crop lights, with T = target outside it."""
    local = operator.with_mask(operator.mask[:, crop[0], crop[1]])
    lit = tuple(
        slice(s.start, s.start + n) for s, n in zip(crop, local.detector_shape, strict=True)
    )
    return ((local(change.contiguous()) - unexplained[lit]).square() * weights[lit]).mean()
