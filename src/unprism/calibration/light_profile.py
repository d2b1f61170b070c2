"""Where on the detector the light of one point of the mask lands, read from the snapshot alone.

The snapshot's contrast is regressed on the mask at every whole-pixel offset, along the dispersion
and across it. The result is a picture of the scene's mean spectrum as the prism draws it.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from unprism.calibration.pattern import REACH, Pattern, detail
from unprism.filters import blur
from unprism.optics import Operator

# Offsets are taken this many pixels past the detector's ends, and to each side of the best line.
MARGIN, SIDE = 10, 3
# As a share of the diagonal: a blurred mask says little about the finest ripples of a profile.
RIDGE = 1e-3
# Contrast is no linear function of the light, which bends each line's zero by a polynomial with
# this many terms. The scene's edges, which the prism draws out into streaks, add waves to that:
# one term for so many places. The sum of three lines has waves this many times as high as one.
BENDING_TERMS, PLACES_A_WAVE, WAVES_OF_A_SUM = 3, 7, 2.5
# The light's path across the lines is sought on a grid of this spacing and reach, in pixels.
LATERAL_GRID, LATERAL_REACH = 0.25, 2


@dataclass(frozen=True, eq=False)
class LightProfile:
    """Normal equations over (line, place), on the CPU. Places count from the first band's own."""

    places: Tensor
    lines: Tensor
    projection: Tensor
    # Of the mask's detail, by (lines apart, places apart), from the most negative.
    autocorrelation: Tensor
    column_light: Tensor  # the snapshot's mean across the dispersion, from the first band's end
    chance: float  # what one regressor explains of noise, roughly

    def normal(self, lines: int) -> Tensor:
        line, place = torch.cartesian_prod(torch.arange(lines), torch.arange(len(self.places))).T
        middle = [size // 2 for size in self.autocorrelation.shape]
        matrix = self.autocorrelation[
            line[:, None] - line + middle[0], place[:, None] - place + middle[1]
        ]
        return matrix + RIDGE * matrix[0, 0] * torch.eye(len(matrix))

    @cached_property
    def _root(self) -> Tensor:
        return torch.linalg.cholesky(self.normal(len(self.lines))).T

    @cached_property
    def light(self) -> Tensor:
        solved = torch.cholesky_solve(self.projection.reshape(-1, 1), self._root, upper=True)
        return solved.view_as(self.projection)

    @cached_property
    def whitener(self) -> Tensor:
        """Times a flat profile, it gives values whose errors are independent and about one."""
        drifts = torch.block_diag(*[self._drift] * len(self.lines))
        return _allowing_for(drifts, self._root / self.chance**0.5)

    @cached_property
    def whitened_light(self) -> Tensor:
        return self.whitener @ self.light.flatten()

    @cached_property
    def along_whitener(self) -> Tensor:
        """The same for `along`."""
        root = torch.linalg.cholesky(self.normal(1)).T
        return _allowing_for(WAVES_OF_A_SUM * self._drift, root / self.chance**0.5)

    @cached_property
    def _drift(self) -> Tensor:
        """(place, term): how a line's zero may err. The outer lines are dark, and so show that."""
        count = len(self.places)
        terms = torch.arange(max(count // PLACES_A_WAVE, BENDING_TERMS))
        shapes = torch.linalg.qr((torch.linspace(-1, 1, count).acos()[:, None] * terms).cos()).Q
        shapes = shapes.double()
        heights = (self.light[[0, 1, -2, -1]] @ shapes).square().mean(0).sqrt()
        heights[:BENDING_TERMS] = 10 * self.light.norm()  # as good as free
        return shapes * heights

    def lateral_ends(self, first: float, span: float) -> tuple[float, float]:
        """The straight path that holds most light: its lines at the first and the last band."""
        share = (self.places - first) / span
        inside = (share >= 0) & (share <= 1)
        grid = torch.arange(-LATERAL_REACH, LATERAL_REACH + LATERAL_GRID / 2, LATERAL_GRID).double()
        ends = torch.cartesian_prod(grid, grid)
        shares = _shares_of_lines(torch.lerp(ends[:, :1], ends[:, 1:], share[inside]))
        held = (shares * self.light[:, inside]).sum(1) / shares.norm(dim=1)
        start, end = ends[held.clamp(min=0).square().sum(1).argmax()].tolist()
        return start, end

    def on_path(self, span: float) -> Tensor:
        """The light at each place of that path. Its zero drifts far less than that of `along`."""
        start, end = self.lateral_ends(0, span)
        shares = _shares_of_lines(start + (end - start) * (self.places / span).clamp(0, 1))
        return (shares * self.light).sum(0) / shares.square().sum(0)

    @property
    def along(self) -> Tensor:
        """The light at each place, from the three middle lines."""
        return self.light[SIDE - 1 : SIDE + 2].sum(0)

    @property
    def evidence(self) -> float:
        """What the profile explains, over what as many regressors would by chance."""
        return float((self.light * self.projection).mean()) / self.chance


def light_profile(pattern: Pattern, y: Tensor, operator: Operator) -> LightProfile:
    """y has no dark level. The operator's bands share their mask."""
    # Where noise drowns the light, the contrast shows nothing of the mask.
    signal = blur(y, 3.0).clamp(min=0) * pattern.gain
    trust = (signal / signal.square().mean().sqrt()).clamp(max=1.5)
    contrast, mask = (
        picture.movedim(operator.axis, -1).cpu().float()
        for picture in (pattern.contrast * trust, detail(operator.mask[0]))
    )
    spread, reach = contrast.shape[1] - mask.shape[1], REACH + SIDE
    first, last = -MARGIN, max(spread, round(max(operator.offsets))) + MARGIN
    size = len(mask) + 2 * reach, max(contrast.shape[1], mask.shape[1]) + last - first
    spectrum = torch.fft.rfft2(mask, size)
    correlation = torch.fft.irfft2(torch.fft.rfft2(contrast, size) * spectrum.conj(), size)
    autocorrelation = torch.fft.irfft2(spectrum.abs().square(), size)

    offsets, moves = torch.arange(first, last + 1), torch.arange(-REACH, REACH + 1)
    best = moves[correlation[moves][:, offsets].clamp(min=0).square().sum(1).argmax()]
    lines, sign = best + torch.arange(-SIDE, SIDE + 1), 1
    if operator.offsets[-1] < operator.offsets[0]:
        offsets, sign = offsets.flip(0), -1
    columns = y.movedim(operator.axis, -1).mean(0).cpu()
    lines_apart = torch.arange(-2 * SIDE, 2 * SIDE + 1)
    places_apart = sign * torch.arange(first - last, last - first + 1)
    return LightProfile(
        places=sign * (offsets - operator.offsets[0]).double(),
        lines=lines,
        projection=correlation[lines][:, offsets].double(),
        autocorrelation=autocorrelation[lines_apart][:, places_apart].double(),
        column_light=columns if sign > 0 else columns.flip(0),
        chance=float(contrast.square().mean()),
    )


def _shares_of_lines(paths: Tensor) -> Tensor:
    """(..., line, place), of paths that give the line at each place."""
    return (1 - (torch.arange(-SIDE, SIDE + 1)[:, None] - paths[..., None, :]).abs()).clamp(min=0)


def _allowing_for(errors: Tensor, whitener: Tensor) -> Tensor:
    """The whitener for values that also err by a standard normal multiple of each column."""
    directions, sizes, _ = torch.linalg.svd(whitener @ errors, full_matrices=False)
    removed = 1 - (1 + sizes.square()).rsqrt()
    allowing: Tensor = whitener - (directions * removed) @ (directions.T @ whitener)
    return allowing
