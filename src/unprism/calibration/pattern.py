"""Looks for the mask's pattern in a snapshot, before any cube is known.

Where a scene is smooth, the snapshot's fine detail is the mask's, once for each band. So that
detail is regressed on the mask's, with one spectrum for the whole scene.
"""

from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from unprism.calibration.scaled_view import ScaledView
from unprism.errors import MismatchError
from unprism.filters import blur, weighted_blur
from unprism.optics import Operator

# Whole-pixel moves of the mask are sought this far each way.
REACH = 3
# Fine detail is what a Gaussian blur of this many pixels removes.
DETAIL_BLUR = 1.0
# Detail is divided by its local rms, so that a few strong edges do not outvote smooth regions.
# The floor, a share of the typical power, keeps empty regions from being amplified.
POWER_BLUR, POWER_FLOOR = 3.0, 0.05
# Moving the mask by one dispersion step only relabels the bands, bar the two at the ends.
# This share of the score a pixel makes the smaller move win such a near tie.
MOVE_COST = 0.001
# More bands than this are looked at in groups, which keeps the cost linear in the bands.
MOST_GROUPS = 64


def detail(images: Tensor) -> Tensor:
    return images - blur(images, DETAIL_BLUR)


class Pattern:
    def __init__(self, view: ScaledView) -> None:
        valid = view.valid.float()
        fine = (view.y - weighted_blur(view.y, valid, DETAIL_BLUR)) * valid
        power = blur(fine.square(), POWER_BLUR)
        self.contrast = fine / (power + POWER_FLOOR * power.mean() + 1e-20).sqrt()
        self.energy = self.contrast.square().sum() + 1e-20

    def regressors(self, operator: Operator, mask_detail: Tensor) -> Tensor:
        """(group of bands, detector pixel): what each group adds to the snapshot's detail."""
        bands = operator.cube_shape[0]
        groups, masks = min(bands, MOST_GROUPS), mask_detail.expand(operator.cube_shape)
        columns = masks.new_zeros(groups, *operator.detector_shape)
        for band, offset, share in operator.taps:
            operator.window(columns[band * groups // bands], offset).add_(masks[band], alpha=share)
        return columns.flatten(1)

    def fit(self, columns: Tensor) -> tuple[Tensor, float]:
        """Least-squares coefficients, and the share of the contrast that they explain."""
        projection = columns @ self.contrast.flatten()
        coefficients = ridge_solve(columns @ columns.T, projection)
        return coefficients, float(coefficients @ projection / self.energy)

    def best_move(self, operator: Operator, already: Tensor) -> tuple[tuple[int, int], float]:
        """The whole-pixel move of the mask that explains most, and the share that it explains."""
        mask_detail = detail(operator.mask)
        columns = self.regressors(operator, mask_detail)
        moves = list(product(range(-REACH, REACH + 1), repeat=2))
        # Moving the snapshot the other way is the same, and costs one picture instead of a cube.
        moved = torch.stack([self.contrast.roll((-a, -b), (0, 1)).flatten() for a, b in moves])
        projections = columns @ moved.T
        spectra = ridge_solve(columns @ columns.T, projections)
        shares = (spectra * projections).sum(0) / self.energy * (spectra.sum(0) > 0)
        distances = (already.new_tensor(moves) + already).abs().sum(1)
        best = int((shares * (1 - MOVE_COST * distances)).argmax())
        return (moves[best][0], moves[best][1]), float(shares[best])

    def share(self, operator: Operator) -> float:
        return self.best_move(operator, operator.mask.new_zeros(2))[1]

    def chance(self, operator: Operator) -> float:
        """About the share that the best of a few dozen unrelated masks explains."""
        return (30 + 3 * min(len(operator.offsets), MOST_GROUPS)) / self.contrast.numel()

    def check(self, operator: Operator, share: float) -> None:
        """Raise unless the snapshot shows this mask, and name the likely cause."""
        mask, clear = operator.mask, 10 * self.chance(operator)
        suspects = {"inverted": mask.max() - mask}
        if share < clear:
            suspects["flipped top to bottom"] = mask.flip(1)
            suspects["flipped left to right"] = mask.flip(2)
            suspects["turned by 180 degrees"] = mask.flip(1, 2)
        if share < clear and mask.shape[1] == mask.shape[2]:
            suspects["transposed"] = mask.mT
            suspects["turned by 90 degrees clockwise"] = mask.rot90(-1, (1, 2))
            suspects["turned by 90 degrees anticlockwise"] = mask.rot90(1, (1, 2))
        shares = {how: self.share(operator.with_mask(other)) for how, other in suspects.items()}
        how = max(shares, key=shares.__getitem__)
        if shares[how] > max(1.5 * share, clear):
            raise MismatchError(f"the mask does not fit the snapshot; it does fit when {how}")
        # In a small snapshot much is chance, so it gets the benefit of the doubt.
        if share < min(3 * self.chance(operator), 0.015):
            raise MismatchError(
                "the mask's pattern is not in the snapshot; it may be another mask or more than "
                f"{REACH} px off, or --optics or --direction may be wrong"
            )

    def check_step(self, operator: Operator) -> None:
        """Raise if the bands' patterns are clearly spaced by another whole step."""
        spread = operator.detector_shape[operator.axis] - operator.mask.shape[operator.axis]
        if len(operator.mask) > 1 or not spread:
            return
        share = self.share(operator)
        for step in (2, 3, 4):
            other = replace(operator, offsets=tuple(map(float, range(0, spread + 1, step))))
            if spread % step or set(other.offsets) <= set(operator.offsets):
                continue
            if self.share(other) > 1.25 * share + 4 * self.chance(other):
                raise MismatchError(
                    f"the mask's pattern repeats every {step} px in the snapshot, which is not "
                    f"where the bands were said to land; try --step {step}"
                )


def ridge_solve(normal: Tensor, right: Tensor) -> Tensor:
    ridge = torch.diag(1e-4 * normal.diagonal() + 1e-12)
    solution: Tensor = torch.linalg.solve_ex(normal + ridge, right).result
    return solution
