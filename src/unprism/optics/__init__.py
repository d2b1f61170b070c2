"""The camera: H and its adjoint, masks and noise."""

from unprism.optics.masks import random_mask
from unprism.optics.noise import Noise
from unprism.optics.operator import Operator
from unprism.optics.systems import Geometry

__all__ = ["Geometry", "Noise", "Operator", "random_mask"]
