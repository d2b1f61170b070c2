"""Which bands a snapshot holds, where a crop has cut some off or left room for more."""

import torch
from torch import Tensor

from unprism.calibration.light_profile import LightProfile

# A filter's edge: the band just inside has this share of the next three's light, and of the mean.
SHARP, BRIGHT = 0.6, 0.25
# The places outside an edge have less than this share of the light just inside it.
DARK = 0.12
# Each end may be this share of the range away from where it should be.
FURTHEST = 0.3
# A spectrum is broad if this share of its bands has a fifth of the mean.
BROAD = 0.75


def band_offsets(nominal: list[float], count: int) -> tuple[float, ...]:
    """The first `count` nominal offsets, continued at their last step."""
    step = nominal[-1] - nominal[-2]
    further = (nominal[-1] + step * band for band in range(1, count - len(nominal) + 1))
    return (*nominal[:count], *further)


def lit_ends(profile: LightProfile, span: float, step: float) -> tuple[float | None, float | None]:
    """The places of the first and the last band, where the light clearly stops at them."""
    width, places = max(1, round(step)), profile.places
    outside = torch.cat([profile.along[: 2 * width], profile.along[-2 * width :]])
    bands = (profile.along - outside.mean()).unfold(0, width, 1).sum(1)  # from each place onwards
    inside = bands[(places[: len(bands)] >= 0) & (places[: len(bands)] <= span)]
    if not len(inside) or (inside > inside.mean() / 5).float().mean() < BROAD - FURTHEST / 2:
        return None, None
    reach = round(float(-places[0]) + FURTHEST * span)
    first, last = (
        _edge(light, width, reach, float(inside.mean()))
        for light in (profile.along, profile.along.flip(0))
    )
    return (
        None if first is None else float(places[0]) + first,
        None if last is None else float(places[-1]) - last,
    )


def _edge(light: Tensor, width: int, reach: int, mean: float) -> float | None:
    """The centre of the first band of a profile that is dark before it, if there is one."""
    light = light - light[: 2 * width].mean()
    bands = light.unfold(0, width, 1).sum(1)
    for start in range(2 * width, min(reach, len(bands) - 4 * width)):
        inner = float(bands[start + width : start + 4 * width].mean())
        if inner > BRIGHT * mean and bands[start] > SHARP * inner:
            if float(bands[max(start - 4 * width, 0) : start - width].mean()) > DARK * inner:
                return None
            # All the light so far, spread evenly, would begin half a step before that centre.
            end = start + 2 * width
            return (
                end - float(light[start - 2 * width : end].sum()) / inner * width + (width - 1) / 2
            )
    return None
