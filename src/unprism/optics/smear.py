"""Where a real camera puts a band's light, beside the one place that an ideal camera would."""

import math
from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor

from unprism.filters import mirrored

# A share of a band's light for each whole-pixel offset.
Kernel = dict[int, float]
# A blur's tails under this share of the light are dropped, since each tap costs a pass.
FAINTEST_TAP = 0.004


@dataclass(frozen=True)
class Smear:
    """`lateral` and `blur` have one entry a band, in pixels."""

    lateral: tuple[float, ...]  # the move across the dispersion, down or right
    blur: tuple[float, ...]  # the standard deviation of the detector's Gaussian blur
    between: float = 0.0  # 0 if light falls at the bands' centres alone, 1 if it is continuous

    @property
    def couples_lines(self) -> bool:
        """Whether light leaves its own line of the detector."""
        return any(self.lateral) or any(len(gaussian(sigma)) > 1 for sigma in self.blur)

    def along(self, band: int, offset: float, step: float) -> Kernel:
        """A continuous spectrum runs linearly from each band's centre to the next."""
        parts, kernel = max(2, round(step)), defaultdict[int, float](float)
        blur = gaussian(self.blur[band])
        for part in range(1 - parts, parts) if self.between else (0,):
            share = self.between * (1 - abs(part) / parts) / parts
            share += 0 if part else 1 - self.between
            for place, weight in split(offset + part * step / parts).items():
                for shift, tap in blur.items():
                    kernel[place + shift] += share * weight * tap
        return {place: share for place, share in kernel.items() if share}

    def across(self, band: int, lines: int) -> dict[int, Tensor]:
        """For each gap, the share that line i of the detector gets from line i + gap of the mask.

        Light that moves off the detector is lost. The blur is mirrored at the edges, where a crop
        hides lines much like the last ones.
        """
        line, shares = torch.arange(lines), {}
        taps, moves = gaussian(self.blur[band]), split(self.lateral[band])
        reach = max(taps) + max(map(abs, moves))
        weights = torch.zeros(2 * reach + 1, lines, dtype=torch.float64)
        for shift, tap in taps.items():
            blurred_from = mirrored(shift, lines + shift, lines, line.device)
            for move, weight in moves.items():
                source = blurred_from - move
                inside = (source >= 0) & (source < lines)
                weights[source - line + reach, line] += tap * weight * inside.double()
        for gap, weight in enumerate(weights, -reach):
            if weight.any():
                shares[gap] = weight
        return shares


def split(offset: float) -> Kernel:
    """A fractional offset shares the light between two pixels."""
    whole, part = math.floor(offset), offset % 1
    return {whole: 1 - part, whole + 1: part} if part else {whole: 1.0}


def gaussian(sigma: float) -> Kernel:
    if not sigma:
        return {0: 1.0}
    radius = math.ceil(3 * sigma)
    taps = {k: math.exp(-(k**2) / (2 * sigma**2)) for k in range(-radius, radius + 1)}
    faintest = FAINTEST_TAP * sum(taps.values())
    taps = {k: tap for k, tap in taps.items() if tap > faintest}
    total = sum(taps.values())
    return {k: tap / total for k, tap in taps.items()}
