"""Fits a side camera's placement, gamma, sharpness, response and noise to an estimated cube."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.calibration.noise import GAUSSIAN_RMS
from unprism.calibration.side_camera import (
    CalibratedSide,
    SideCalibration,
    SideView,
    laplacian,
    shading_terms,
)
from unprism.calibration.side_search import search_placement
from unprism.errors import MismatchError
from unprism.filters import blur, dct_matrix
from unprism.optics.resampling import Placement, centred

# Both pictures are blurred by these many pixels in turn, for one Gauss-Newton step each.
FIRST_SIGMAS = (3.0, 3.0, 2.0, 2.0, 1.0, 1.0, 1.0, 1.0)
# For the response alone. With less blur, it would be fitted to the picture's noise.
RESPONSE_SIGMA = 2.0
# Errors are smooth, so the fit counts as this many independent pixels against its priors.
INDEPENDENT_PIXELS = 300
# The standard deviations of a step: in placement, in pixels, then gamma, toe, shading and blur.
STEP_STDS = (3.0,) * 6 + (1.0, 0.03) + (0.05,) * 5 + (0.3,)
# Where gamma, toe and shading are among those.
TONE_STEPS = slice(6, 13)
# Cosine k of an unknown response is expected to be (1 + (k / this)²) times weaker than its mean.
RESPONSE_COSINES = 4.0
# The cube is the light times the coded camera's own efficiency, which given curves know nothing
# of. So they may bend by the first cosines, with these standard deviations; the first is a gain.
BEND_STDS = (10.0, 0.3, 0.2, 0.1, 0.05)
# Limits. A picture is never blurred, which would only hide its noise.
GAMMAS, TOES, BLURS = (0.5, 3.5), (0.0, 0.3), (0.0, 4.0)
# The share of the picture's detail that the cube must explain, and of the scene that it must show.
LEAST_EXPLAINED, LEAST_COVERED = 0.5, 0.2
# Detail is what lies between blurs of these many pixels.
DETAIL_SIGMAS = 1.5, 5.0


def register(view: SideView, x: Tensor) -> SideCalibration:
    """From nothing but an estimate x that was made without the side picture."""
    grey = view.values.mean(0).clamp(min=0)
    found = SideCalibration(search_placement(grey.sqrt(), x.mean(0).clamp(min=0).pow(1 / 3)))
    for sigma in FIRST_SIGMAS:
        side = CalibratedSide(view, found)
        if float(side.valid.float().mean()) < LEAST_COVERED:
            raise _mismatch()
        found = _refit(side, x, sigma, side.valid)
    side = CalibratedSide(view, found)
    side = replace(side, found=with_response(side, x, side.valid))
    if not explained_share(side, x) >= LEAST_EXPLAINED:
        raise _mismatch()
    # x has not seen the picture, so most of what they differ by is its own error.
    residual = side.seen((side.y - side.predicted(x)) * side.valid)
    return replace(side.found, variance=(_size(residual, side.valid) / 3) ** 2)


def _mismatch() -> MismatchError:
    return MismatchError(
        "it does not show the snapshot's scene; a side picture must be upright to within "
        "5 degrees, not mirrored, mostly unclipped, and at most twice as wide in its view"
    )


def explained_share(side: CalibratedSide, x: Tensor) -> float:
    """Of the picture's detail. Any smooth picture can be mixed from the bands of another scene."""
    valid = side.valid.float()

    def detail(pictures: Tensor) -> Tensor:
        fine, coarse = (
            blur(pictures * valid, sigma) / blur(valid, sigma).clamp(min=1e-3)
            for sigma in DETAIL_SIGMAS
        )
        return (fine - coarse) * valid

    return 1 - float(
        detail(side.y - side.predicted(x)).square().sum() / detail(side.y).square().sum()
    )


def with_side_variance(side: CalibratedSide, x: Tensor) -> SideCalibration:
    """As for a shot, it is the product of the residuals on fitted and on held-out pixels."""
    residual = (side.y - side.predicted(x)) * side.valid
    residual = side.seen(residual)
    return replace(
        side.found, variance=_size(residual, side.fitted.all(0)) * _size(residual, side.held_out)
    )


def _size(residual: Tensor, pixels: Tensor) -> float:
    """An rms that a few large values sway little."""
    total = (residual.abs().sqrt().mean(0) * pixels).sum()
    return GAUSSIAN_RMS * float(total / pixels.sum().clamp(min=1)) ** 2


def with_response(side: CalibratedSide, x: Tensor, pixels: Tensor) -> SideCalibration:
    """With the response and black levels that best take x to the picture, on these pixels."""
    return _refit(side, x, RESPONSE_SIGMA, pixels, only_response=True)


def _refit(
    side: CalibratedSide, x: Tensor, sigma: float, pixels: Tensor, only_response: bool = False
) -> SideCalibration:
    """One Gauss-Newton step. The response enters linearly, so it is fitted afresh."""
    valid = pixels.float()

    def smooth(pictures: Tensor) -> Tensor:
        return blur(pictures * valid, sigma)

    shapes = _response_shapes(side.view, len(x))
    mixing = shapes[:1] if side.view.curves is None else shapes
    regressors = [
        smooth(torch.cat([torch.tensordot(of_channel.to(x), x, 1), torch.ones_like(x[:1])]))
        for of_channel in mixing
    ]
    light = smooth(side.light)
    regressors = regressors * (len(light) // len(regressors))
    fitted = side
    if not side.found.response:
        fitted = _solved(side, shapes, regressors, None, light, valid, 1e-2)
    predicted = fitted.predicted(x) + x.new_tensor(fitted.found.black)[:, None, None]
    # The estimate errs most at edges and glints, so those count less.
    errors = blur((light - smooth(predicted)).square().mean(0), 2.0)
    typical = _size(errors[None].sqrt(), side.valid) ** 2 + 1e-12
    weights = valid / (1 + errors / typical)
    slopes = None if only_response else smooth(light_slopes(predicted, side.found))
    variance = typical + side.found.variance
    return _solved(side, shapes, regressors, slopes, light, weights, variance).found


def _response_shapes(view: SideView, bands: int) -> Tensor:
    """(channel, shape, band). A response is a sum of its shapes, with factors of about 1."""
    if view.curves is not None:
        curves = view.curves.double().cpu()
        bends = bands**0.5 * dct_matrix(bands)[: len(BEND_STDS)]
        bends = bends * torch.tensor(BEND_STDS[:bands])[:, None]
        return (curves / curves.abs().sum(1, keepdim=True))[:, None] * bends
    stds = 1 / (1 + (torch.arange(bands) / RESPONSE_COSINES) ** 2) / bands**0.5
    return (dct_matrix(bands) * stds[:, None]).double().expand(len(view.values), -1, -1)


def light_slopes(light: Tensor, found: SideCalibration) -> Tensor:
    """(parameter, channel, row, col): how the light changes with each, in the order of STEP_STDS.

    They are taken from the prediction. The picture's own would correlate with the detail that the
    estimate lacks, and the fit would blur the picture to match.
    """
    padded = F.pad(light, (1, 1, 1, 1), "replicate")
    down = (padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]) / 2
    right = (padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]) / 2
    radius = max(light.shape[1:]) / 2
    rows, cols = (centred(size, light) / radius for size in light.shape[1:])
    moves = [slope * factor for slope in (down, right) for factor in (rows[:, None], cols, 1)]
    positive = light.clamp(1e-6, 1)
    values = positive ** (1 / found.gamma)
    tones = positive * values.log(), values - positive, *(light * shading_terms(light)[:, None])
    return torch.stack([*moves, *tones, -laplacian(light) / 2])


def _solved(
    side: CalibratedSide,
    shapes: Tensor,
    regressors: list[Tensor],
    slopes: Tensor | None,
    light: Tensor,
    weights: Tensor,
    variance: float,
) -> CalibratedSide:
    """The least-squares solution of light + slopes · step = regressors · factors, with priors."""
    channels, each, steps = len(light), len(regressors[0]), len(STEP_STDS)
    unknowns = steps + channels * each
    normal = torch.zeros(unknowns + 1, unknowns + 1, dtype=torch.float64)
    for channel in range(channels):
        moved = light.new_zeros(steps, *weights.shape) if slopes is None else -slopes[:, channel]
        columns = torch.cat([moved, regressors[channel], light[channel, None]])
        columns = (columns * weights.sqrt()).flatten(1).double()
        own = steps + channel * each + torch.arange(each)
        index = torch.cat([torch.arange(steps), own, torch.tensor([unknowns])])
        normal[index[:, None], index] += (columns @ columns.T).cpu()
    normal *= INDEPENDENT_PIXELS / (variance * float(weights.sum()) + 1e-30)
    stds = torch.tensor([*STEP_STDS, *[1.0] * (channels * each)], dtype=torch.float64)
    solution = torch.linalg.solve(normal[:-1, :-1] + torch.diag(stds**-2), normal[:-1, -1])
    factors = solution[steps:].view(channels, each)
    response = (factors[:, None, :-1] @ shapes)[:, 0]
    found = replace(
        stepped(side.found, solution[:steps].tolist(), side.view),
        response=tuple(map(tuple, response.tolist())),
        black=tuple(factors[:, -1].tolist()),
    )
    return replace(side, found=found)


def stepped(found: SideCalibration, step: list[float], view: SideView) -> SideCalibration:
    radius = max(view.shape) / 2
    a, b, down, c, d, right, gamma, toe, *shading, softer = step
    move = Placement((1 + a / radius, b / radius, c / radius, 1 + d / radius), (down, right))
    return replace(
        found,
        placement=found.placement.after(move),
        gamma=_within(found.gamma + gamma, GAMMAS),
        toe=_within(found.toe + toe, TOES),
        shading=tuple(old + more for old, more in zip(found.shading, shading, strict=True)),
        blur=_within(found.blur + softer, BLURS),
    )


def _within(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])
