"""Finds roughly where the scene lies in a side camera's picture."""

import math
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.filters import blur
from unprism.optics.resampling import Placement

# The search shrinks the scene to about this many pixels, but keeps this many on its short side.
SEARCH_PIXELS, SHORTEST_SIDE = 64 * 64, 24
# The picture's field of view over the smallest that holds the scene.
NARROWEST_VIEW, WIDEST_VIEW = 0.7, 2.0
# Steps that move the shrunken scene's corners by about a pixel.
SCALE_STEP, TURNS = 1.04, (-4.0, -2.0, 0.0, 2.0, 4.0)
# Contrast is levelled over this many pixels, so that bright objects and the gamma count little.
CONTRAST_SIGMA = 2.0


def search_placement(picture: Tensor, scene: Tensor) -> Placement:
    """The best correlation of two (row, col) pictures, over scales, turns and all shifts."""
    picture, scene = picture.cpu(), scene.cpu()
    shrink = max(1.0, min((scene.numel() / SEARCH_PIXELS) ** 0.5, min(scene.shape) / SHORTEST_SIDE))
    template = _levelled(_shrunk(scene, shrink))
    fitting = min(picture.shape[0] / scene.shape[0], picture.shape[1] / scene.shape[1])
    first, last = (round(-math.log(view, SCALE_STEP)) for view in (WIDEST_VIEW, NARROWEST_VIEW))
    templates = {degrees: _turned(template, degrees) for degrees in TURNS}
    scales = [fitting * SCALE_STEP**step for step in range(first, last + 1)]
    pictures = {scale: _levelled(_shrunk(picture, scale * shrink)) for scale in scales}
    best, found = -math.inf, Placement()
    for scale, degrees in product(scales, TURNS):
        score, (down, right) = _best_shift(pictures[scale], templates[degrees])
        if score > best:
            shift = down * scale * shrink, right * scale * shrink
            best, found = score, Placement(Placement.similar(scale, degrees).matrix, shift)
    return found


def _shrunk(picture: Tensor, factor: float) -> Tensor:
    """About its centre, by exactly this factor."""
    for _ in range(2):
        length = len(picture)
        count = max(2, int(length / factor))
        places = (torch.arange(count) - (count - 1) / 2) * factor + (length - 1) / 2
        weights = (1 - (torch.arange(length) - places[:, None]).abs() / max(factor, 1)).clamp(min=0)
        picture = (weights @ picture / weights.sum(1, keepdim=True).clamp(min=1e-6)).T
    return picture


def _levelled(picture: Tensor) -> Tensor:
    detail = picture - blur(picture, CONTRAST_SIGMA)
    power = blur(detail.square(), CONTRAST_SIGMA)
    return detail / (power + 0.1 * power.mean() + 1e-20).sqrt()


def _turned(picture: Tensor, degrees: float) -> Tensor:
    rows, cols = Placement.similar(1.0, -degrees).coordinates(picture, tuple(picture.shape))  # type: ignore[arg-type]
    height, width = picture.shape
    grid = torch.stack([(2 * cols + 1) / width - 1, (2 * rows + 1) / height - 1], -1)
    return F.grid_sample(picture[None, None], grid[None], "bicubic", align_corners=False)[0, 0]


def _best_shift(picture: Tensor, template: Tensor) -> tuple[float, tuple[float, float]]:
    """The normalised correlation, which a small overlap lowers, and the shift between centres."""
    size = [
        16 * math.ceil((a + b) / 16) for a, b in zip(picture.shape, template.shape, strict=True)
    ]

    def correlation(first: Tensor, second: Tensor) -> Tensor:
        spectrum = torch.fft.rfft2(first, size) * torch.fft.rfft2(second, size).conj()
        return torch.fft.irfft2(spectrum, size)

    power = correlation(picture.square(), torch.ones_like(template))
    scores = (
        correlation(picture, template)
        / (power.abs() + 0.1 * template.square().sum() + 1e-20).sqrt()
    )
    corner = divmod(int(scores.argmax()), size[1])
    down, right = (
        (at if at < length else at - padded) + (part - length) / 2
        for at, length, padded, part in zip(
            corner, picture.shape, size, template.shape, strict=True
        )
    )
    return float(scores.max()), (down, right)
