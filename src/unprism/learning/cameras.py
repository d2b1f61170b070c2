"""Generated cameras and their snapshots, so that one set of weights serves any bench."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from unprism.filters import blur
from unprism.learning.scenes import Size, smooth_field
from unprism.optics import Geometry, Noise, Operator, View

USUAL_BANDS = 28
NOISELESS_SHARE, SNR_RANGE = 0.65, (27, 46)


def generated_camera(size: Size, random: Generator, bands: int | None = None) -> Operator:
    """Most are like the field's usual camera: 28 bands, 2 px apart."""
    bands = bands or (USUAL_BANDS if random.random() < 0.7 else int(random.integers(6, 48)))
    step = float(random.choice([2, 1, 1.5, 3], p=[0.8, 0.11, 0.03, 0.06]))
    geometry = Geometry("dual" if random.random() < 0.05 else "cassi", step)
    shape = bands, *size
    mask = _mask(geometry.optics.mask_shape(shape, geometry)[1:], random)
    return geometry.optics.operator(shape, mask[None], geometry)


def _mask(size: Size, random: Generator) -> Tensor:
    if random.random() < 0.3:
        return torch.from_numpy(random.random(size) < random.uniform(0.35, 0.6)).float()
    # As photographed: cells of a pixel or two that are not aligned with the detector's.
    cells = smooth_field(size, random.uniform(1.2, 2.4), random) + random.uniform(-0.1, 0.25)
    mask = torch.from_numpy(np.clip(0.5 + random.uniform(0.6, 2) * cells, 0.01, 1))
    return blur(mask, random.uniform(0.4, 0.9)) if random.random() < 0.25 else mask


def snapshot(x: Tensor, camera: Operator, random: Generator) -> View:
    """The solver is not told of the noise."""
    y, noise = camera.forward(x), Noise()
    if random.random() > NOISELESS_SHARE:
        gaussian = random.random() < 0.75
        noise = (
            Noise(snr=random.uniform(*SNR_RANGE))
            if gaussian
            else Noise(bits=int(random.integers(10, 15)))
        )
    return View(noise.apply(y, len(x), float(x.max()), int(random.integers(2**32)))[0], camera)
