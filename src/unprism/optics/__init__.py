"""The camera: H and its adjoint, masks, noise, and what it measured."""

from unprism.optics.linear import LinearOperator
from unprism.optics.masks import random_mask
from unprism.optics.measurement import Measurement, SidePicture, View
from unprism.optics.noise import Noise
from unprism.optics.operator import Operator
from unprism.optics.systems import Geometry

__all__ = [
    "Geometry",
    "LinearOperator",
    "Measurement",
    "Noise",
    "Operator",
    "SidePicture",
    "View",
    "random_mask",
]
