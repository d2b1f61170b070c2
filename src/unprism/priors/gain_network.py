"""A small trained network that corrects the Wiener gain of each coefficient of a tile."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unprism.priors.shrinkage import TileCosines, Wiener

COLOURS, WIDTH = 4, 24
# It was trained between these strengths. Above them, early in a solve, it does not repay its time.
WEAKEST, STRONGEST = 0.015, 0.07
# The share of the guide's own coefficient that it may add.
FROM_GUIDE = 0.3
# Measured scenes are grainier than generated ones, and do best with this share of each correction.
TRUSTED_SHARE = 0.75
# These bring the features near a range of one: two logarithms of powers, and a correlation.
FEATURE_SCALES = 0.3, 0.3, 2.0


class GainNetwork(nn.Module):
    """It sees each frequency of all colours at once, and a summary of the whole tile.

    Nothing in it depends on the camera, the band count or the basis. It starts as plain Wiener
    shrinkage, and its gains are bounded whatever its weights are.
    """

    def __init__(self) -> None:
        super().__init__()
        self.setting = nn.Sequential(
            nn.Linear(7, 32), nn.SiLU(), nn.Linear(32, WIDTH + 2 * COLOURS)
        )
        self.hidden = nn.Linear(3 * COLOURS, WIDTH, bias=False)
        self.output = nn.Linear(WIDTH, 2 * COLOURS, bias=False)
        self.summary = nn.Linear(WIDTH + 2, WIDTH)
        self.tile_output = nn.Linear(WIDTH, 2 * COLOURS + 1, bias=False)

    @torch.no_grad()
    def reset(self, random: torch.Generator) -> None:
        for layer in (self.setting[0], self.setting[2], self.hidden, self.summary):
            for values in layer.parameters():
                values.normal_(0, next(layer.parameters()).shape[1] ** -0.5, generator=random)
        self.output.weight.zero_()
        self.tile_output.weight.zero_()
        for values in self.setting[2].parameters():
            values[WIDTH:] = 0


def learnt_wiener(
    network: GainNetwork,
    size: int,
    tilt: float,
    strength: float,
    like: Tensor,
    in_training: bool = False,
    strongest: float = STRONGEST,
) -> Wiener:
    """In training its corrections count in full, and it moves each tile's mean ahead of the solve.

    That hurries the short solves of a training along, so that the gains need not. It would make
    the longer ones of the presets overshoot.
    """
    if strength > strongest:
        return Wiener(size, tilt, strength, like)
    return _LearntWiener(network, size, tilt, strength, like, in_training)


class _LearntWiener(Wiener):
    """For tiles of one size, at one strength."""

    def __init__(
        self,
        network: GainNetwork,
        size: int,
        tilt: float,
        strength: float,
        like: Tensor,
        in_training: bool,
    ) -> None:
        super().__init__(size, tilt, strength, like)
        self.network, self.strength, self.in_training = network, strength, in_training
        self.trusted = 1.0 if in_training else TRUSTED_SHARE
        down, across = (part.to(like) for part in TileCosines.frequencies(size))
        told = math.log(max(strength, WEAKEST) ** 2 / (WEAKEST * STRONGEST))
        constants = like.new_tensor([math.log(size / 10), told]).expand(size**2, 2)
        place = [(torch.hypot(down, across) + 0.1).log() + 1, 3 * down - 1.5, 3 * across - 1.5]
        place += [(down == 0).to(like), (across == 0).to(like)]
        biases = network.setting(torch.cat([torch.stack(place, 1), constants], 1))[..., None]
        hidden_bias, self.output_bias = biases.split([WIDTH, 2 * COLOURS], 1)
        scaled = network.hidden.weight * like.new_tensor(FEATURE_SCALES).repeat_interleave(COLOURS)
        # Each frequency's bias is the weight of a constant feature, which saves a pass.
        self.hidden_weights = torch.cat([scaled.expand(size**2, -1, -1), hidden_bias], 2)

    def shrunk(
        self, noisy: Tensor, guide: Tensor, means: Tensor, guide_means: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Colours beyond the network's get plain gains, and those that it lacks are black."""
        colours = noisy.shape[1]
        if colours == COLOURS:
            return self._corrected(noisy, guide, means, guide_means)
        leading = (F.pad(tiles, (0, 0, 0, COLOURS - colours)) for tiles in (noisy, guide))
        kept, means = self._corrected(next(leading), next(leading), means, guide_means)
        if colours < COLOURS:
            return kept[:, :colours], means
        others, _ = super().shrunk(noisy[:, COLOURS:], guide[:, COLOURS:], means, guide_means)
        return torch.cat([kept, others], 1), means

    def _corrected(
        self, noisy: Tensor, guide: Tensor, means: Tensor, guide_means: Tensor
    ) -> tuple[Tensor, Tensor]:
        network, count, unit = self.network, len(noisy), self.strength**2
        powers, guide_powers = noisy.square(), guide.square()
        log_ratio = self.ratio(guide_powers).add_(1e-4).log_()
        agreement = noisy * guide / (powers + guide_powers).add_(0.5 * unit)
        log_powers, constant = powers.div(unit).add_(0.1).log_(), torch.ones_like(noisy[:, :1])
        features = torch.cat([log_ratio, log_powers, agreement, constant], 1)
        hidden = torch.bmm(self.hidden_weights, features).relu_()

        move = means - guide_means
        levels = torch.cat(
            [move.square().sum(2) * (count / unit) + 0.01, guide_means.square().sum(2) + 1e-3], 1
        )
        pooled = (noisy.new_full((1, count), 1 / count) @ hidden.flatten(1)).view(WIDTH, -1)
        summary = network.summary(torch.cat([pooled.T, 0.3 * levels.log()], 1)).relu_()
        of_tile, onwards = network.tile_output(summary).split([2 * COLOURS, 1], 1)
        weights = network.output.weight.expand(count, -1, -1)
        outputs = torch.bmm(weights, hidden).add_(self.output_bias).add_(of_tile.T.contiguous())
        more, of_guide = outputs.chunk(2, 1)
        gains = log_ratio.add(more, alpha=2 * self.trusted).sigmoid_()
        kept = (noisy * gains).addcmul_(
            guide, F.hardtanh(self.trusted * of_guide), value=FROM_GUIDE
        )
        if self.in_training:
            means = means.addcmul(move, onwards.tanh()[..., None])
        return kept, means
