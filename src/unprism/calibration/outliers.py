"""Finds hot pixels and the hits of cosmic rays: readings of light that never passed the optics.

A pixel is a spike if it reads far more than its neighbours and the mask predict. Its contrast is
that excess over the errors right beside it: a hit ends sharply, and a scene's light fades out.
A scene can still make spikes, in three ways that are each tested for:

- a glint shows in many bands, so as a comb along the dispersion;
- a line or an edge goes on for longer than a cosmic ray's track;
- a star is blurred over a few pixels, which show the mask's pattern.

Strong hits are found before the solve, whose scale and alignment they would spoil. Faint ones
hide in the scene's detail until a fit predicts it, and are found in each round's residual.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.filters import blur, mirrored, quantile, weighted_blur
from unprism.optics import Operator

# In local standard deviations: an excess that noise seldom reaches, and that of a spike.
SIGNIFICANT, SPIKE = 3.5, 5.0
# A scene's own detail seldom has this contrast: in the snapshot, and in a fit's residual.
CLEAR_IN_SNAPSHOT, CLEAR_IN_FIT = 20.0, 10.0
# From this contrast in the snapshot, a fit has to show whether a spike is the scene's.
SUSPECT = 3.0
# Halving the contrast brings at least this many times as many of a scene's own spikes.
TAIL = 1.5
# Fewer faint hits than this may be a fit's flukes, and do little harm if they are not.
FEWEST_IN_FIT = 5
# Errors are taken to be at least this share of the snapshot's bright end, even on black.
LEAST_SPREAD = 0.005
# The blur, in pixels, that gives a pixel's background.
BACKGROUND_BLUR = 1.5
# The mask's pattern is fitted with one spectrum in each square tile. Groups of bands are few
# beside a tile's pixels, and are damped by a ridge, so that the fit cannot follow a spike.
TILE, MOST_GROUPS, RIDGE = 16, 32, 0.03
# A spread is taken from this quantile of the errors, above which a whole track fits. For
# Gaussian errors it is 1.28 standard deviations.
SPREAD_QUANTILE, GAUSSIAN_QUANTILE = 0.8, 1.28
# Spikes sway mean(√|e|)² little. This makes it a Gaussian's standard deviation.
GAUSSIAN_RMS = 1.479
# The radii of a spike's patch, and of a frame that lies outside a star's light.
RADIUS, FRAME_RADIUS = 4, 7
# Pixels belong with a spike, in its core, comb or track, if they reach this share of it.
COMPARABLE = 0.25
# A comb has this many more teeth, which chance hits and tracks do not supply.
TEETH = 6
# No track or cluster has more pixels than this.
LARGEST_HIT = 12
# Light above this share of a spike may be the glow around a star.
GLOW = 0.02
# Stars are sought as Gaussians of these widths, centred up to STAR_REACH pixels from a spike.
STAR_WIDTHS, STAR_REACH = (0.6, 0.8, 1.05, 1.4, 1.9), 2
# A star explains this share of its patch's energy, and shows this share of its wings' light.
# The wings can be seen only if its peak is this many times the spread of the sky.
STAR_FIT, STAR_WINGS, STAR_OVER_SKY = 0.8, 0.4, 30.0
# A hit on a bright spot looks like a star too, so a star's contrast is only divided by this.
STAR_DISCOUNT = 4.0
# Spikes are examined this many at a time, to bound the memory that their patches take.
BATCH = 1024


@dataclass(frozen=True, eq=False)
class Screening:
    """What a snapshot shows of its hot pixels before any solve."""

    hot: Tensor
    raised: Tensor  # far enough above their prediction to do harm, if a fit shows them to be hot
    least_spread: float  # in y's units
    suspects: Tensor  # spikes that the first fit must leave out, or it would make spots of them


class Spikes(NamedTuple):
    places: Tensor  # (spike, 2): the row and the column
    height: Tensor  # over the prediction
    contrast: Tensor


def screen(y: Tensor, valid: Tensor, operator: Operator) -> Screening:
    """y may hold a dark level, and be in any units."""
    y = (y - y[valid].median()).where(valid, 0)
    levels = y[valid].unique()
    if len(levels) < 2:
        return Screening(none := torch.zeros_like(valid), none, 0.0, none)
    unit = float(levels.abs().max())
    y = (y / unit).float()
    y = y.where(valid, weighted_blur(y, valid.float(), BACKGROUND_BLUR))
    excess, bright_end = _excess(y, valid, operator)
    # A few counts on black are photons, however still their surroundings are.
    one_count = float(levels.diff().min()) / unit
    least_spread = max(LEAST_SPREAD * bright_end, one_count, torch.finfo(y.dtype).eps)
    raised = excess > SIGNIFICANT * least_spread
    spikes = _spikes(excess, raised, least_spread, operator)
    hot = _hot(y, spikes, CLEAR_IN_SNAPSHOT, least_spread, operator)
    suspects = torch.zeros_like(hot)
    suspects[spikes.places[spikes.contrast > SUSPECT].unbind(1)] = True
    return Screening(hot, raised, least_spread * unit, suspects)


def hot_in_fit(
    y: Tensor, residual: Tensor, held_out: Tensor, screening: Screening, operator: Operator
) -> Tensor:
    """The fainter hot pixels that y - Hx shows. Both are NaN where a pixel is left out."""
    # A fit shrinks the errors of its own pixels, so the held-out ones are shrunk to match.
    sizes = residual.abs()
    typical = sizes.where(~held_out, torch.nan).nanmedian()
    shrinkage = (typical / sizes.where(held_out, torch.nan).nanmedian()).clamp(max=1)
    excess = residual.where(~held_out, residual * shrinkage)
    least_spread = max(float(typical), torch.finfo(y.dtype).eps)
    spikes = _spikes(excess, screening.raised, least_spread, operator)
    hot = _hot(y, spikes, CLEAR_IN_FIT, screening.least_spread, operator)
    return hot & (hot.sum() + screening.hot.sum() >= FEWEST_IN_FIT)


def _spikes(excess: Tensor, raised: Tensor, least_spread: float, operator: Operator) -> Spikes:
    places = (raised & _stands_out(excess, excess.isfinite())).nonzero()
    batches = places.split(BATCH)
    contrast = torch.cat([_contrast(excess, batch, least_spread, operator) for batch in batches])
    places, contrast = places[contrast > 0], contrast[contrast > 0]
    return Spikes(places, excess[places.unbind(1)], contrast)


def _hot(
    y: Tensor, spikes: Spikes, clear_contrast: float, least_spread: float, operator: Operator
) -> Tensor:
    hot, (places, _, contrast) = torch.zeros_like(y, dtype=torch.bool), spikes
    # Most snapshots end here, and are spared the search for stars.
    if not _hits(spikes, contrast, clear_contrast).any():
        return hot
    batches = places.split(BATCH)
    starlike = torch.cat([_in_star(y, batch, least_spread, operator) for batch in batches])
    score = contrast.where(~starlike, contrast / STAR_DISCOUNT)
    hot[places[_hits(spikes, score, clear_contrast)].unbind(1)] = True
    return hot


def _hits(spikes: Spikes, score: Tensor, clear_contrast: float) -> Tensor:
    """Which spikes are hits, judged by the company that they keep.

    The `score` is the contrast, or less where a spike looks like a star.
    """
    # A scene's spikes get rarer as their contrast grows. So those above a level are the tail of
    # the scene's own, as long as there are far more in the octave below it.
    level = clear_contrast
    while TAIL * (score > level).sum() < ((spikes.contrast > level / 2) & (score <= level)).sum():
        level *= 2
    clear = score > level
    if not clear.any():
        return clear
    doubtful = ~clear & (score > SPIKE)
    # Hits come at all strengths: as many lie just under the level as just above it.
    weak = _best(doubtful, score, (clear & (score < 4 * level)).sum())
    # And they land anywhere: some as tall as the clear ones lie in the scene's busy parts.
    tall = spikes.height >= quantile(spikes.height[clear], 0.1)
    return clear | weak | _best(doubtful & tall, score, clear.sum() // 2)


def _best(among: Tensor, score: Tensor, count: Tensor) -> Tensor:
    """Marks at most `count` of the marked ones, with the highest scores."""
    rank = score.where(among, -1).argsort(descending=True, stable=True).argsort()
    return among & (rank < count)


def _excess(y: Tensor, valid: Tensor, operator: Operator) -> tuple[Tensor, float]:
    """What y reads over its prediction, and the bright end of its light."""
    trusted = (valid & ~_stands_out(y - _median_filter(y), valid)).float()
    background = weighted_blur(y, trusted, BACKGROUND_BLUR)
    light = (background - quantile(background[valid], 0.01)).clamp(min=0)
    smooth = y - _mask_pattern(y - background, light, trusted, operator)
    trusted = (valid & ~_stands_out(smooth - _median_filter(smooth), valid)).float()
    excess = smooth - weighted_blur(smooth, trusted, BACKGROUND_BLUR)
    return excess.where(valid, torch.nan), float(quantile(light[valid], 0.99))


def _stands_out(excess: Tensor, valid: Tensor) -> Tensor:
    roots = weighted_blur(excess.where(valid, 0).abs().sqrt(), valid.float(), 2 * BACKGROUND_BLUR)
    return excess > SIGNIFICANT * GAUSSIAN_RMS * roots.square()


def _mask_pattern(detail: Tensor, light: Tensor, trusted: Tensor, operator: Operator) -> Tensor:
    """The part of the snapshot's `detail` that the masks explain, with a spectrum for each tile."""
    rows, cols = detail.shape
    patterns = operator.with_mask(operator.mask - blur(operator.mask, BACKGROUND_BLUR))
    regressors = _tiles(patterns.flat_fields(MOST_GROUPS).to(detail).mul_(light))
    weighted = regressors * _tiles(trusted[None])
    normal = weighted @ regressors.mT
    diagonal = normal.diagonal(dim1=1, dim2=2)
    diagonal += RIDGE * diagonal.mean(1, keepdim=True) + 1e-20
    spectra = torch.linalg.solve_ex(normal, weighted @ _tiles(detail[None]).mT).result
    fitted = (spectra.mT @ regressors).view(-(-rows // TILE), -1, TILE, TILE)
    return fitted.transpose(1, 2).flatten(2).flatten(0, 1)[:rows, :cols]


def _contrast(excess: Tensor, places: Tensor, least_spread: float, operator: Operator) -> Tensor:
    """At each place; 0 if it is no spike, or is part of a comb or a long feature."""
    contrast = excess.new_zeros(len(places))
    if not len(places):
        return contrast
    patches = _patches(excess, places, RADIUS, torch.nan)
    height, spread = patches[:, RADIUS, RADIUS], _spread(patches.flatten(1), least_spread)
    spike = height > SPIKE * spread
    places, patches, height, spread = places[spike], patches[spike], height[spike], spread[spike]
    if not len(places):
        return contrast

    core = patches > COMPARABLE * height[:, None, None]
    rim = patches.where(_dilated(core) & ~core, torch.nan)
    rim_error = rim.square().nanmean((1, 2)).sqrt().nan_to_num()
    level = torch.maximum(COMPARABLE * height, SIGNIFICANT * spread)
    scene = _in_comb(excess, places, level, operator) | _in_long_feature(excess, places, level)
    # A rim is a few pixels, which may be stiller by chance than the patch around them.
    contrast[spike] = height / rim_error.clamp(min=spread / 2) * ~scene
    return contrast


def _in_comb(excess: Tensor, places: Tensor, level: Tensor, operator: Operator) -> Tensor:
    """Whether the other bands of one point of the scene reach the level too."""
    offsets = sorted({tap.offset for taps in operator.taps for tap in taps})
    reach = offsets[-1]
    nearby = _lines(excess, places, reach, operator.axis)
    # Row k marks where a point's bands land, if the one at offset k lands on the spike.
    landing = places.new_tensor(offsets)
    combs = excess.new_zeros(len(offsets), 2 * reach + 1)
    combs.scatter_(1, reach + landing - landing[:, None], 1.0)
    teeth = ((nearby > level[:, None]).float() @ combs.T).amax(1) - 1
    return teeth >= max(1, min(TEETH, len(offsets) // 2))


def _in_long_feature(excess: Tensor, places: Tensor, level: Tensor) -> Tensor:
    """Whether more pixels above the level belong with the spike than one hit can light."""
    lit = _patches(excess, places, LARGEST_HIT) > level[:, None, None]
    joined = torch.zeros_like(lit)
    joined[:, LARGEST_HIT, LARGEST_HIT] = True
    for _ in range(LARGEST_HIT):
        joined = _dilated(joined) & lit
    # A line of one colour has gaps where the mask is closed, so count far along the axes too.
    lines = (_lines(excess, places, 4 * LARGEST_HIT, axis) for axis in (-2, -1))
    counts = [joined.sum((1, 2)), *((line > level[:, None]).sum(1) for line in lines)]
    return torch.stack(counts).amax(0) > LARGEST_HIT


def _in_star(y: Tensor, places: Tensor, least_spread: float, operator: Operator) -> Tensor:
    """Whether the spike has a wide glow, or the wings of a Gaussian spot under a band's mask."""
    wide = _patches(y, places, FRAME_RADIUS, torch.nan)
    frame = torch.cat([wide[:, [0, -1]].flatten(1), wide[:, 1:-1, [0, -1]].flatten(1)], 1)
    sky = frame.nanmedian(1, keepdim=True).values
    sky_spread = _spread(frame - sky, least_spread / SIGNIFICANT)
    inside = slice(FRAME_RADIUS - RADIUS, FRAME_RADIUS + RADIUS + 1)
    light = (wide[:, inside, inside].flatten(1) - sky).nan_to_num()
    height = light[:, light.shape[1] // 2]
    faint = torch.maximum(GLOW * height, SIGNIFICANT * sky_spread)
    # A spike twice as bright as all of a glow is a hit on a star, not the star.
    has_company = (light > height[:, None] / 2).sum(1) > 1
    glows = has_company & ((light > faint[:, None]).sum(1) > LARGEST_HIT)

    star = _best_star(light, places, operator)
    fits = (light - star).square().sum(1) < (1 - STAR_FIT) * light.square().sum(1)
    # Some band's mask fits any bright cluster. What a hit lacks is the star's faint wings.
    wings = star * (light < COMPARABLE * light.amax(1, keepdim=True))
    has_wings = (wings * light).sum(1) > STAR_WINGS * wings.square().sum(1)
    return glows | (fits & has_wings & (height > STAR_OVER_SKY * sky_spread))


def _best_star(light: Tensor, places: Tensor, operator: Operator) -> Tensor:
    """The Gaussian spot that fits each flat patch best, under one band's mask or under all."""
    seen = [_patches(operator.flat_field(), places, RADIUS)]
    for mask, offset in zip(operator.band_masks, operator.offsets, strict=True):
        source = places.clone()
        source[:, operator.axis] -= round(offset)
        seen.append(_patches(mask, source, RADIUS))
    masks, spots = torch.stack(seen, 1).flatten(2), _spots(light.device)
    overlap = ((masks * light[:, None]) @ spots.T).clamp_(min=0).flatten(1)
    heights = overlap / (masks.square() @ spots.square().T).flatten(1).add_(1e-6)
    best = (heights * overlap).argmax(1)
    each = torch.arange(len(places), device=places.device)
    return heights[each, best, None] * masks[each, best // len(spots)] * spots[best % len(spots)]


def _spots(device: torch.device) -> Tensor:
    """(spot, pixel): Gaussians of every width, centred on whole and half pixels."""
    pixels = torch.arange(-RADIUS, RADIUS + 1, device=device)
    centres = torch.arange(-2 * STAR_REACH, 2 * STAR_REACH + 1, device=device) / 2
    widths = torch.tensor(STAR_WIDTHS, device=device)[:, None, None]
    # The far wings are cut off, since their squares would be denormal numbers, which are slow.
    profiles = F.threshold((-0.5 * ((pixels - centres[:, None]) / widths).square()).exp(), 1e-3, 0)
    return torch.einsum("war,wbc->wabrc", profiles, profiles).flatten(3).flatten(0, 2)


def _spread(errors: Tensor, least: float) -> Tensor:
    """The standard deviation of each row's errors, bar the NaN and the largest."""
    spread = errors.abs().nanquantile(SPREAD_QUANTILE, dim=1) / GAUSSIAN_QUANTILE
    return spread.nan_to_num().clamp(min=least)


def _patches(picture: Tensor, places: Tensor, radius: int, outside: float = 0.0) -> Tensor:
    """(place, row, col): the square around each place."""
    steps = torch.arange(-radius, radius + 1, device=places.device)
    rows, cols = places[:, 0, None, None] + steps[:, None], places[:, 1, None, None] + steps
    near_rows, near_cols = rows.clamp(0, picture.shape[0] - 1), cols.clamp(0, picture.shape[1] - 1)
    return picture[near_rows, near_cols].where((rows == near_rows) & (cols == near_cols), outside)


def _lines(picture: Tensor, places: Tensor, reach: int, axis: int) -> Tensor:
    """(place, pixel): the line through each place along this axis, and zero outside the picture."""
    line, along = places.unbind(1) if axis == -1 else places.flip(1).unbind(1)
    return F.pad(picture.movedim(axis, -1), (reach, reach)).unfold(1, 2 * reach + 1, 1)[line, along]


def _tiles(pictures: Tensor) -> Tensor:
    """(picture, row, col) to (tile, picture, pixel)."""
    padded = F.pad(pictures, (0, -pictures.shape[2] % TILE, 0, -pictures.shape[1] % TILE))
    squares = padded.unfold(1, TILE, TILE).unfold(2, TILE, TILE)
    return squares.movedim(0, 2).reshape(-1, len(pictures), TILE**2)


def _dilated(patches: Tensor) -> Tensor:
    """The marked pixels of each patch, and the eight around each."""
    padded = F.pad(patches, (1, 1, 1, 1))
    tall = padded[:, :-2] | padded[:, 1:-1] | padded[:, 2:]
    return tall[..., :-2] | tall[..., 1:-1] | tall[..., 2:]


def _median_filter(picture: Tensor) -> Tensor:
    """Over five pixels along each axis in turn, which is nearly the median of 5 x 5."""
    for axis in (0, 1):
        size = picture.shape[axis]
        padded = picture.index_select(axis, mirrored(-2, size + 2, size, picture.device))
        a, b, c, d, e = (padded.narrow(axis, start, size) for start in range(5))
        # The least and the greatest of four values cannot be the median of five.
        first = torch.maximum(torch.minimum(a, b), torch.minimum(c, d))
        second = torch.minimum(torch.maximum(a, b), torch.maximum(c, d))
        picture = e.clamp(torch.minimum(first, second), torch.maximum(first, second))
    return picture
