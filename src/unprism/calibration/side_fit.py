"""Fits a side camera's placement, gamma, sharpness, response and noise to an estimated cube."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.calibration.noise import GAUSSIAN_RMS
from unprism.calibration.side_camera import CalibratedSide, SideCalibration, SideView, laplacian
from unprism.calibration.side_search import search_placement
from unprism.errors import MismatchError
from unprism.filters import blur, dct_matrix
from unprism.optics.resampling import Placement, centred

# Both pictures are blurred by these many pixels in turn, for one Gauss-Newton step each.
FIRST_SIGMAS = (3.0, 3.0, 2.0, 2.0, 1.0, 1.0, 1.0, 1.0)
# Errors are smooth, so the fit counts as this many independent pixels against its priors.
INDEPENDENT_PIXELS = 300
# The priors' standard deviations: of a step in placement, in pixels, then gamma, toe and blur.
STEP_STDS = (3.0,) * 6 + (1.0, 0.03, 0.3)
# Cosine k of an unknown response is expected to be (1 + (k / this)²) times weaker than its mean.
RESPONSE_COSINES = 4.0
GAMMAS, TOES, BLURS = (0.5, 3.5), (0.0, 0.3), (-0.4, 1.0)
# The share of the picture's detail that the cube must explain, and of the scene that it must show.
LEAST_EXPLAINED, LEAST_COVERED = 0.5, 0.2
DETAIL_SIGMAS = 1.5, 5.0


def register(view: SideView, x: Tensor) -> SideCalibration:
    """From nothing but an estimate x that was made without the side picture."""
    grey = view.values.mean(0).clamp(min=0)
    found = SideCalibration(search_placement(grey.sqrt(), x.mean(0).clamp(min=0).pow(1 / 3)))
    for sigma in FIRST_SIGMAS:
        side = CalibratedSide(view, found)
        if float(side.valid.float().mean()) < LEAST_COVERED:
            raise _mismatch()
        found = refit(side, x, sigma)
    side = CalibratedSide(view, found)
    side = replace(side, found=refit(side, x, FIRST_SIGMAS[-1], only_response=True))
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
        side.found, variance=_size(residual, side.fitted) * _size(residual, side.held_out)
    )


def _size(residual: Tensor, pixels: Tensor) -> float:
    """An rms that a few large values sway little."""
    total = (residual.abs().sqrt().mean(0) * pixels).sum()
    return GAUSSIAN_RMS * float(total / pixels.sum().clamp(min=1)) ** 2


def refit(
    side: CalibratedSide, x: Tensor, sigma: float, only_response: bool = False
) -> SideCalibration:
    """One Gauss-Newton step. The response enters linearly, so it is fitted afresh."""
    valid = side.valid.float()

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
    slopes = None if only_response else smooth(_slopes(predicted, side.found))
    return _solved(side, shapes, regressors, slopes, light, weights, typical).found


def _response_shapes(view: SideView, bands: int) -> Tensor:
    """(channel, shape, band). A response is a sum of its shapes, with factors of about 1."""
    if view.curves is not None:
        curves = view.curves.double().cpu()
        return (10 * curves / curves.abs().sum(1, keepdim=True))[:, None]
    stds = 1 / (1 + (torch.arange(bands) / RESPONSE_COSINES) ** 2) / bands**0.5
    return (dct_matrix(bands) * stds[:, None]).double().expand(len(view.values), -1, -1)


def _slopes(light: Tensor, found: SideCalibration) -> Tensor:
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
    return torch.stack([*moves, positive * values.log(), values - positive, -laplacian(light) / 2])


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
        _stepped(side.found, solution[:steps].tolist(), max(side.view.shape) / 2),
        response=tuple(map(tuple, response.tolist())),
        black=tuple(factors[:, -1].tolist()),
    )
    return replace(side, found=found)


def _stepped(found: SideCalibration, step: list[float], radius: float) -> SideCalibration:
    a, b, down, c, d, right, gamma, toe, softer = step
    move = Placement((1 + a / radius, b / radius, c / radius, 1 + d / radius), (down, right))
    return replace(
        found,
        placement=found.placement.after(move),
        gamma=_within(found.gamma + gamma, GAMMAS),
        toe=_within(found.toe + toe, TOES),
        blur=_within(found.blur + softer, BLURS),
    )


def _within(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])
