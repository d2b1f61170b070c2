import torch
import torch.nn.functional as F
from torch import Tensor

from unprism.optics import Operator


def project_and_blur(y: Tensor, operator: Operator, steps: int = 30) -> Tensor:
    """Alternates between matching the snapshot and smoothing along all three axes."""
    gram = operator.forward(operator.adjoint(torch.ones_like(y))).clamp(min=0.1)
    x = y.new_zeros(operator.cube_shape)
    for _ in range(steps):
        x = F.avg_pool3d(x[None], 3, stride=1, padding=1, count_include_pad=False)[0]
        x += operator.adjoint((y - operator.forward(x)).nan_to_num() / gram)
    return x
