"""Per-band masks as the detector sees them: a stack in which each band has been moved."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

# Two bands show the same pattern if they correlate this well at some lag.
SAME_PATTERN = 0.3
# An offset this near a whole pixel, or a regular step, is taken to be on it.
SNAP = 0.06
# Padding, flat or noisy, has less than this part of the variance of the mask's pattern.
PADDING_VARIANCE = 0.25
# Undoing a half-pixel split loses the finest detail. This ridge takes it from another band.
UNSPLIT_RIDGE = 0.003


@dataclass(frozen=True)
class StackLayout:
    """Where a stack's bands lie along one axis."""

    offsets: tuple[float, ...]  # from the first band's; negative towards the top or left
    padded: bool  # no band has a pattern outside a window that moves with it

    @property
    def spread(self) -> int:
        return math.ceil(max(self.offsets) - min(self.offsets))


def stack_layout(stack: Tensor, axis: int) -> StackLayout:
    """The offsets that a (band, row, col) stack shows. They are zero if it shows none."""
    lines = stack.movedim(axis, -1)
    # Differences between lines drop a padding's level and its edge, and keep the pattern.
    pattern = lines.diff(dim=1)
    variance = pattern.square().mean(1)
    offsets = _offsets_of_pattern(pattern)
    if offsets is None:
        # Each band has a pattern of its own, so only the windows that hold them can be compared.
        has_pattern = variance > PADDING_VARIANCE * variance.quantile(0.9, 1, keepdim=True)
        offsets = _correlations(has_pattern[:, None].float()).argmax(1) - (lines.shape[2] - 1.0)
    offsets = offsets.where((offsets - offsets.round()).abs() > SNAP, offsets.round())
    return StackLayout(tuple(offsets.tolist()), _is_padded(variance, offsets))


def _correlations(pictures: Tensor) -> Tensor:
    """(band, lag) of each band with the first, for the lags from 1 - length to length - 1."""
    length = pictures.shape[2]
    first = torch.fft.rfft(pictures[0], 2 * length).conj()
    products = [(torch.fft.rfft(picture, 2 * length) * first).sum(0) for picture in pictures]
    correlations: Tensor = torch.fft.irfft(torch.stack(products), 2 * length)
    return correlations.roll(length - 1, 1)[:, :-1]


def _offsets_of_pattern(pattern: Tensor) -> Tensor | None:
    """Each band as the first, split between two neighbouring lags. None if they are unrelated."""
    correlations, zero_lag = _correlations(pattern), pattern.shape[2] - 1
    norms = torch.linalg.vector_norm(pattern, dim=(1, 2))
    peak, lag = correlations[:, 1:-1].max(1)
    if (peak <= SAME_PATTERN * norms * norms[0]).any():
        return None
    before, after = (correlations.gather(1, lag[:, None] + k)[:, 0] for k in (0, 2))
    side, neighbour = (after - before).sign(), torch.maximum(before, after)
    # The regression on both lags, which a blurred mask correlates by this much.
    overlap = correlations[0, zero_lag + 1] / correlations[0, zero_lag]
    fraction = (neighbour - overlap * peak) / ((1 - overlap) * (peak + neighbour) + 1e-30)
    return lag + 1 - zero_lag + side * fraction.clamp(0, 0.5)


def _is_padded(variance: Tensor, offsets: Tensor) -> bool:
    starts = (offsets - offsets.min())[:, None]
    width = variance.shape[1] - math.ceil(starts.max())
    place = torch.arange(variance.shape[1], device=variance.device)
    outside = (place <= starts - 1) | (place >= starts + width + 1 - (starts % 1 == 0).float())
    if width < 1 or not outside.any():
        return False
    return bool(variance[outside].mean() < PADDING_VARIANCE * variance[~outside].mean())


def band_windows(stack: Tensor, offsets: tuple[float, ...], axis: int, width: int) -> Tensor:
    """Each band's mask as the scene meets it, cut from where that band lands."""
    lines = stack.movedim(axis, -1)
    whole = next(band for band, offset in enumerate(offsets) if offset % 1 == 0)
    reference = lines[whole].narrow(1, int(offsets[whole]), width)
    windows = [
        _unsplit(band.narrow(1, int(offset), width + 1), offset % 1, reference)
        if offset % 1
        else band.narrow(1, int(offset), width)
        for band, offset in zip(lines, offsets, strict=True)
    ]
    return torch.stack(windows).movedim(-1, axis)


def _unsplit(seen: Tensor, fraction: float, reference: Tensor) -> Tensor:
    """The mask that gives these lines when each pixel is split between two, as H splits it."""
    identity = torch.eye(seen.shape[1], dtype=seen.dtype, device=seen.device)
    split = (1 - fraction) * identity[:-1] + fraction * identity[1:]
    # The first guess is the reference band, scaled to whatever it shares with this one.
    centred = reference - reference.mean()
    its_image = centred @ split
    gain = (its_image * (seen - seen.mean())).sum() / (its_image.square().sum() + 1e-30)
    guess = seen.sum() / reference.numel() + gain * centred
    normal = split @ split.T + UNSPLIT_RIDGE * identity[1:, 1:]
    correction: Tensor = torch.linalg.solve(normal, split @ (seen - guess @ split).T)
    return (guess + correction.T).clamp(min=0)
