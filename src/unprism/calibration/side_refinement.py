"""Refines a side camera against the snapshot itself.

An estimate that was made with the picture agrees with it, whatever was assumed of its camera, and
one that was made without is too smooth. But the picture gives most of the cube's detail, and only
the right placement, gamma and colours make that detail explain the snapshot.
"""

import torch
from torch import Tensor

from unprism.calibration.camera import CalibratedView
from unprism.calibration.regression import IMPRINT_BLUR
from unprism.calibration.side_camera import CalibratedSide, SideCalibration, SideView
from unprism.calibration.side_fit import (
    STEP_STDS,
    TONE_STEPS,
    light_slopes,
    register,
    stepped,
    with_response,
)
from unprism.filters import blur
from unprism.priors.basis import Subspace

# The spectra of the picture's channels, and of this many colours that it cannot see, may change
# along this many of the scene's principal spectra.
UNSEEN_COLOURS, SPECTRA = 3, 10
# The standard deviation of such a change, in units of the principal spectrum's own.
CHANGE_STD = 0.5
# What the picture leaves unexplained is correlated, so so many pixels count as one.
PIXELS_AS_ONE = 10
# The residual's local size is taken over this many pixels.
ERROR_SIGMA = 3.0
# A first response may have nearly alike channels, whose differences must not be blown up.
WEAKEST_COLOUR = 0.01
FIRST_STEPS = 2


def first_side_calibration(view: SideView, camera: CalibratedView, x: Tensor) -> SideCalibration:
    """From an estimate x that was made without the picture."""
    found = register(view, x)
    for _ in range(FIRST_STEPS):
        found = refined_side(CalibratedSide(view, found), camera, x)
    return found


def refined_side(side: CalibratedSide, camera: CalibratedView, x: Tensor) -> SideCalibration:
    """One Gauss-Newton step."""
    spectra = Subspace().basis(x).synthesis
    assert spectra is not None
    predicted = side.predicted(x)
    light = predicted + side.seen((side.y - predicted) * side.usable)
    mixing = (side.response @ spectra).cpu().double()
    innovation = mixing @ mixing.T
    innovation += WEAKEST_COLOUR * innovation.trace() * torch.eye(len(mixing))
    gain = spectra @ torch.linalg.solve(innovation, mixing).T.to(spectra)  # from channels to bands

    def as_cube(channels: Tensor) -> Tensor:
        return torch.tensordot(gain, channels, 1)

    # Blurred, since a solve hides a wrong picture's misfit in fine detail of the other colours.
    unseen = blur(x - as_cube(predicted), IMPRINT_BLUR)
    cube = unseen + as_cube(light)
    pictures = torch.cat([light, _leading_pictures(unseen), torch.ones_like(light[:1])])
    spectra = CHANGE_STD * spectra[:, :SPECTRA]
    black = light.new_tensor(side.found.black)[:, None, None]
    slopes = side.seen(light_slopes(light + black, side.found) * side.usable)
    # Blurred, or the fit would flatten the picture to be rid of its noise.
    slopes[TONE_STEPS] = blur(slopes[TONE_STEPS], IMPRINT_BLUR)
    smooth = blur(pictures, IMPRINT_BLUR)

    forward = camera.operator.forward
    columns = [forward(as_cube(std * slope)) for std, slope in zip(STEP_STDS, slopes, strict=True)]
    columns += [forward(e[:, None, None] * picture) for e in spectra.T for picture in smooth]
    if camera.view.finds_dark:
        columns.append(torch.ones_like(camera.y))
    solution = _regression(torch.stack(columns), camera.y - forward(cube), camera.valid)

    steps, changes = len(STEP_STDS), spectra.shape[1] * len(pictures)
    step = solution[:steps] * solution.new_tensor(STEP_STDS)
    recolouring = spectra @ solution[steps : steps + changes].view(-1, len(pictures))
    moved = CalibratedSide(side.view, stepped(side.found, step.tolist(), side.view))
    change = side.seen((moved.light - side.light) * (side.usable & moved.usable))
    cube += torch.tensordot(recolouring, pictures, 1) + as_cube(change)
    return with_response(moved, cube, side.valid & moved.valid)


def _leading_pictures(cube: Tensor) -> Tensor:
    """Its principal components."""
    flat = cube.flatten(1)
    axes = torch.linalg.eigh((flat @ flat.T).cpu().double()).eigenvectors[:, -UNSEEN_COLOURS:]
    return torch.tensordot(axes.T.to(cube), cube, 1)


def _regression(columns: Tensor, residual: Tensor, pixels: Tensor) -> Tensor:
    """The factors have a standard deviation of 1. Pixels count less where the residual is large."""
    variance = blur((residual * pixels).square(), ERROR_SIGMA)
    roots = pixels / (PIXELS_AS_ONE * (variance + variance.mean()) + 1e-20).sqrt()
    weighted = (torch.cat([columns, residual[None]]) * roots).flatten(1).double()
    normal = (weighted @ weighted.T).cpu()
    solution = torch.linalg.solve(normal[:-1, :-1] + torch.eye(len(columns)), normal[:-1, -1])
    return solution.to(residual)
