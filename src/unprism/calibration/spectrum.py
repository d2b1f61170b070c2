"""The scene's mean spectrum, read from the snapshot before any cube is known.

Each band prints the mask's fine pattern at its own offset, as strongly as the band is bright.
"""

import torch
from torch import Tensor

from unprism.calibration.scaled_view import ScaledView
from unprism.filters import blur, dct_matrix, weighted_blur
from unprism.optics import Operator

# The regression costs the square of the band count. More bands than this start flat.
MOST_BANDS = 512
# A cosine of the spectrum is kept in full only if it stands this many standard errors from zero.
SIGNIFICANT = 2.0


def mean_spectrum(view: ScaledView, operator: Operator) -> Tensor:
    """Relative to its mean over the bands. It is flat as far as the snapshot does not tell."""
    bands, valid = operator.cube_shape[0], view.valid.to(view.y)
    if bands > MOST_BANDS:
        return view.y.new_ones(bands)
    y = view.y - view.first_dark
    detail = (y - weighted_blur(y, valid, 1.0)) * valid
    variance = blur(detail.square(), 2.0)
    # Weighted so that bright places count more, but a few strong edges do not decide.
    weights = valid / (variance + 0.3 * variance.mean() + 1e-20).sqrt()

    regressors = operator.with_mask(operator.mask - blur(operator.mask, 1.0)).flat_fields(bands)
    regressors = regressors.mul_(view.brightness.clamp(min=0) * weights).flatten(1)
    observed = (detail * weights).flatten()
    normal, projection = regressors @ regressors.T, regressors @ observed
    cosines = dct_matrix(bands).double()
    normal, projection = normal.cpu().double(), projection.cpu().double()
    inverse = torch.linalg.inv(normal + (1e-4 * normal.trace() / bands + 1e-20) * torch.eye(bands))
    spectrum = inverse @ projection
    # The sandwich estimate, since the misfit is far from even over the detector.
    scores = regressors * (observed - spectrum.to(y) @ regressors)
    covariance = inverse @ (scores @ scores.T).cpu().double() @ inverse

    coefficients = cosines @ spectrum
    noise = (cosines @ covariance @ cosines.T).diagonal()
    power = blur(coefficients.square()[None], 1.5)[0]
    gains = (1 - SIGNIFICANT**2 * noise / (power + 1e-30)).clamp(min=0)
    gains[0] = 1
    spectrum = (cosines.T @ (gains * coefficients)).clamp(min=0)
    if not spectrum.mean() > 0:
        return view.y.new_ones(bands)
    return (spectrum / spectrum.mean()).to(y)
