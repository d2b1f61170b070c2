"""Which bands a snapshot holds, where a crop has cut some off or left room for more."""

import torch
from torch import Tensor

from unprism.calibration.light_profile import MARGIN, LightProfile
from unprism.calibration.pattern import REACH

# At a filter's edge the light jumps by this share of the mean band's, and by this share of the
# light one band further in.
JUMP, SHARP = 0.3, 0.6
# A drift can jump by this share, so that counts only where the light makes no larger jump.
FAINT_JUMP = 0.15
# Bands beyond an edge are left black, so they may have only this share of the mean band's light.
DARK = 0.07
# Columns that differ by this share of the mean light are level: noise does as much.
FAINT = 0.003
# Each end may be this share of the range away from where it should be.
FURTHEST = 0.3
# A spectrum is broad if its light would fill this share of the range evenly.
BROAD = 0.45


def band_offsets(nominal: list[float], count: int) -> tuple[float, ...]:
    """The first `count` nominal offsets, continued at their last step."""
    step = nominal[-1] - nominal[-2]
    further = (nominal[-1] + step * band for band in range(1, count - len(nominal) + 1))
    return (*nominal[:count], *further)


def is_broad(profile: LightProfile, span: float, step: float) -> bool:
    """Narrow lines show where they land, but not which bands they belong to."""
    return is_broad_spectrum(_band_light(profile.along, profile.places, span, step))


def is_broad_spectrum(bands: Tensor) -> bool:
    return bool(bands.sum() ** 2 > BROAD * len(bands) * bands.square().sum())


def lit_ends(profile: LightProfile, span: float, step: float) -> tuple[float | None, float | None]:
    """The places of the first and the last band, where the light clearly stops at them."""
    places, on_path = profile.places, profile.on_path(span)
    mean = float(_band_light(on_path, places, span, step).mean())
    width, reach = max(1, round(step)), round(MARGIN + FURTHEST * span)

    def edge(light: Tensor, columns: Tensor) -> float | None:
        edges = (_edge(light, columns, width, reach, mean, jump) for jump in (JUMP, FAINT_JUMP))
        return next((place for place in edges if place is not None), None)

    first = edge(on_path, profile.column_light)
    last = edge(on_path.flip(0), profile.column_light.flip(0))
    return (
        None if first is None else float(places[0]) + first,
        None if last is None else float(places[-1]) - last,
    )


def _band_light(light: Tensor, places: Tensor, span: float, step: float) -> Tensor:
    width = max(1, round(step))
    outside = torch.cat([light[: 2 * width], light[-2 * width :]]).mean()
    inside = light[(places >= 0) & (places < span + width)]
    return (inside - outside).unfold(0, width, width).sum(1).clamp(min=0)


def _edge(
    light: Tensor, columns: Tensor, width: int, reach: int, mean: float, jump: float
) -> float | None:
    """The centre of the first band of a profile that is dark before it, if there is one."""
    bands = light.unfold(0, width, 1).sum(1)  # from each place onwards
    for start in range(2 * width, min(reach, len(bands) - 4 * width)):
        # The profile's zero line drifts, so a jump is measured from the places just before it.
        outside = bands[max(start - 4 * width, 0) : start - width].mean()
        if bands[start : start + 3 * width : width].min() - outside > jump * mean:
            start += int(bands[start : start + width].argmax())
            if bands[start] - outside < SHARP * (bands[start + width] - outside):
                return None
            if outside - bands[0] > DARK * mean and not _is_dark(columns, start - MARGIN):
                return None
            first_band = (light[start : start + width] - outside / width).clamp(min=0)
            return start + float(first_band @ torch.arange(width).double() / first_band.sum())
    return None


def _is_dark(columns: Tensor, count: int) -> bool:
    """Whether so many of the detector's outermost columns stay level, while the next grow light."""
    if count <= REACH:
        return True  # no band is dropped for so little
    level, edge, inside = columns[0], columns[count - 2], columns[min(2 * count, len(columns) - 1)]
    return bool((edge - level).abs() < DARK * (inside - edge) + FAINT * columns.mean())
