"""Finds a camera's spectral response and flat field from its snapshot of a white target.

The target's cube is one spectrum times one smooth picture, so least squares needs no prior.
"""

import warnings
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from unprism.api.camera.captures import usable_light
from unprism.api.camera.file import Camera
from unprism.api.camera.record import flat_field, polynomials
from unprism.data import Array, Raster
from unprism.errors import MismatchError, about, require
from unprism.optics import Operator

# Of the flat field's polynomial: enough for vignetting and a lamp, too little for the mask.
DEGREE = 6
ALTERNATIONS = 3
# Pixels that miss the fit by this many times its rms, such as hot ones, are left out of the next.
OUTLIER = 5.0
# The fit's rms error over the snapshot's rms. Noise and the model's errors stay under the first.
POOR_FIT, NO_FIT = 0.06, 0.2
# More of the pixels than this share are not stray hot ones.
MOST_SATURATED = 0.02
# A solve's error is alike in all bands, so dividing by a band this faint magnifies it tenfold.
FAINT_BAND = 0.1


def with_white(camera: Camera, white: Raster, saturation: float | None) -> Camera:
    """The camera that gives reflectance. A stack is averaged."""
    stack, left_out = usable_light(camera, white, saturation=saturation)
    with about(white.name):
        require(
            left_out["saturated"] <= MOST_SATURATED * stack.numel(),
            "the white target is saturated; take it, and the scenes, with less light",
        )
        response, coefficients, error = _fit(camera.operator, stack.mean(0), camera.dark is None)
        cause = (
            f"an evenly lit white target would explain it, but {error:.0%} remains; it must fill "
            "the view, and its light must lie within the bands (see --span)"
        )
        if error > NO_FIT or response.max() <= 0:
            raise MismatchError(cause)
    if error > POOR_FIT:
        warnings.warn(f"{white.name}: {cause}", stacklevel=2)
    if faint := int((response < FAINT_BAND * response.max()).sum()):
        warnings.warn(
            f"{white.name}: {faint} of {len(response)} bands get under {FAINT_BAND:.0%} of the "
            "brightest one's light, so their reflectance is unreliable",
            stacklevel=2,
        )
    record = replace(
        camera.record,
        response=tuple(response.tolist()),
        flat_field=tuple(map(tuple, coefficients.tolist())),
        bench=camera.record.bench | {"white_fit_error": error},
    )
    return replace(camera, record=record)


def _fit(operator: Operator, y: Tensor, has_level: bool) -> tuple[Array, Array, float]:
    bands, rows, cols = operator.cube_shape
    down, across = (torch.from_numpy(polynomials(size, DEGREE)).float() for size in (rows, cols))
    terms = [(i, j) for i in range(DEGREE + 1) for j in range(DEGREE + 1 - i)]
    used, y = y.isfinite(), y.nan_to_num(0, 0, 0)
    level = [torch.ones_like(y)] if has_level else []

    def regress(pictures: list[Tensor]) -> tuple[Tensor, Tensor]:
        regressors = torch.stack(pictures + level)[:, used].double()
        normal, projection = regressors @ regressors.T, regressors @ y[used].double()
        weights = torch.linalg.pinv(normal, hermitian=True) @ projection
        return weights[: len(pictures)].float(), y[used] - (weights @ regressors).float()

    def by_band(field: Tensor) -> list[Tensor]:
        return list(operator.group_pictures(field.expand(bands, -1, -1), bands))

    response, residual = regress(by_band(torch.ones(rows, cols)))
    coefficients = np.zeros((DEGREE + 1, DEGREE + 1))
    for _ in range(ALTERNATIONS):
        used[used.clone()] = residual.abs() <= OUTLIER * residual.square().mean().sqrt()
        spectrum = response[:, None, None]
        shapes = [operator.forward(spectrum * down[:, i].outer(across[:, j])) for i, j in terms]
        coefficients[tuple(zip(*terms, strict=True))] = regress(shapes)[0].numpy()
        field = torch.from_numpy(flat_field(coefficients, (rows, cols)))
        coefficients /= float(field.median())
        response, residual = regress(by_band(field / field.median()))
    light = operator.forward(response[:, None, None] * field / field.median())[used]
    return response.clamp(min=0).numpy(), coefficients, float(residual.norm() / light.norm())
