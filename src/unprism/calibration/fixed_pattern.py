"""Finds a fine pattern between the scene and the mask, such as that of a fibre bundle.

It multiplies all bands alike, just as the scene's own texture does. But a scene seen through a lens
is more like its next pixel than like the one after that, and such a pattern is not.
"""

from dataclasses import replace

import torch
from torch import Tensor

from unprism.filters import blur
from unprism.optics import Operator
from unprism.optics.bench import Bench

# A pattern's change over two pixels is under this share of its change over one.
ALTERNATES = 0.9
# A fainter one hardly shows.
FAINTEST = 0.03


def with_pattern(bench: Bench, operator: Operator, x: Tensor) -> Bench:
    """Only continuous light is suspected of one: a simulated scene may hold anything."""
    if not operator.has_continuous_light:
        return bench
    return replace(bench, pattern=max(bench.pattern, _contrast(x)))


def _contrast(x: Tensor) -> float:
    """The typical change from one pixel of an estimate to the next, if a pattern makes it."""
    brightness, contrast = x.mean(0), 0.0
    level = blur(brightness, 2.0)
    lit = (level > level.mean() / 2)[:-2, :-2]
    for axis in (0, 1):
        # Medians, so that a part of the scene that does hold fine stripes has no say.
        near, far = (
            ((brightness.roll(-gap, axis) - brightness).abs() / level)[:-2, :-2]
            .where(lit, torch.nan)
            .nanmedian()
            for gap in (1, 2)
        )
        if far < ALTERNATES * near and near > FAINTEST:
            contrast = max(contrast, float(near))
    return contrast
