"""Finds the pixels of a raw picture that do not measure light."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.data import Raster
from unprism.errors import require
from unprism.filters import weighted_blur
from unprism.optics import Operator

# Clipping piles pixels up on one value: at least this many, and this many times as many as on any
# of the next few values below it.
FEWEST_CLIPPED, PILE_OVER_NEXT, NEXT_VALUES = 3, 2.5, 8
# A pixel can only be called dead where the mask passes this share of its mean light,
OPEN_SHARE = 0.25
# and where its neighbours read this share of the snapshot's mean. In counts they must also read
# enough that shot noise cannot give a zero.
LIT_SHARE, LIT_COUNTS = 0.2, 16
# A dead pixel reads under these shares of the snapshot's mean and of its neighbours.
FAINT_SHARE, DEAD_SHARE = 0.1, 0.005
# A mask's pixel is hot if it lies above the brightest hundredth by this many times the distance
# from there to the brightest tenth (5.5 sigma for a normal distribution), and by this factor.
HOT_DISTANCE, HOT_FACTOR = 3.0, 1.05
# More such pixels than this share are the mask's own, as in an array of pinholes.
MOST_HOT = 0.005


def without_hot_pixels(mask: Tensor) -> tuple[Tensor, Tensor]:
    """A (n, row, col) mask with its hot pixels filled in from around them, and where they are."""
    tenth, hundredth = np.quantile(mask.flatten(1).numpy(), [0.9, 0.99], axis=1, method="lower")
    limit = np.maximum(hundredth + HOT_DISTANCE * (hundredth - tenth), HOT_FACTOR * hundredth)
    hot = mask > torch.from_numpy(limit)[:, None, None]
    are_few = hot.sum((1, 2)) <= MOST_HOT * mask[0].numel()
    hot &= (are_few & torch.from_numpy(hundredth > 0))[:, None, None]
    if not hot.any():
        return mask, hot
    return mask.where(~hot, weighted_blur(mask, (~hot).float(), 1.0)), hot


def leave_out(
    y: Tensor,
    raw: Tensor,
    snapshot: Raster,
    operator: Operator,
    saturation: float | None,
    search: bool,
) -> tuple[Tensor, dict[str, int]]:
    """y with NaN for its bad pixels, and how many there are of each kind.

    `raw` is y with its dark frame. Without `search`, only NaN and a given `saturation` count.
    """
    missing = ~y.isfinite()
    values = raw[~missing]
    require(len(values), "every pixel is NaN or infinite")
    require(values.min() < values.max(), "every pixel has the same value")
    if saturation is None:
        saturation = _clipping_level(values, snapshot.integer) if search else torch.inf
    saturated = (raw >= saturation) & ~missing
    dead = torch.zeros_like(missing)
    if search:
        in_counts = snapshot.integer is not None
        dead = _dead(y.where(~missing, 0), raw, operator, in_counts) & ~missing
    bad = missing | saturated | dead
    require(bad.float().mean() < 0.75, "three quarters of its pixels are saturated, dead or NaN")
    kinds = {"saturated": saturated, "dead": dead, "nan": missing}
    return y.where(~bad, torch.nan), {name: int(pixels.sum()) for name, pixels in kinds.items()}


def _clipping_level(values: Tensor, integer: np.dtype[Any] | None) -> float:
    """The largest value, if it is the type's limit or pixels pile up on it; else infinity."""
    top = float(values.max())
    if integer is not None and top == np.iinfo(integer).max:
        return top
    _, counts = values[values > top / 2].unique(return_counts=True)
    if len(counts) < 2:
        return torch.inf
    on_top, on_next = int(counts[-1]), int(counts[:-1][-NEXT_VALUES:].max())
    return top if on_top >= FEWEST_CLIPPED and on_top > PILE_OVER_NEXT * on_next else torch.inf


def _dead(y: Tensor, raw: Tensor, operator: Operator, in_counts: bool) -> Tensor:
    """Pixels that read nothing where the mask is open and most neighbours see much light."""
    flat_field = operator.flat_field()
    faint = (y.abs() <= FAINT_SHARE * y.mean()) | (raw == 0)
    suspects = faint & (flat_field > OPEN_SHARE * flat_field.mean())
    windows = F.pad(y, (1, 1, 1, 1), mode="replicate").unfold(1, 3, 1).unfold(2, 3, 1)
    # The fourth dimmest of nine, which a dead row or column does not reach.
    around = windows[suspects].flatten(1).kthvalue(4).values
    reads_nothing = (y[suspects].abs() <= DEAD_SHARE * around) | (raw[suspects] == 0)
    lit = around > max(LIT_SHARE * float(y.mean()), LIT_COUNTS if in_counts else 0)
    dead = torch.zeros_like(suspects)
    dead[suspects] = reads_nothing & lit
    return dead
