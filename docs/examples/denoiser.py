"""A library's denoiser as R(x)."""

import numpy as np
from numpy.typing import NDArray
from skimage.restoration import denoise_nl_means


def non_local_means(cube: NDArray[np.float32], sigma: float) -> NDArray[np.float32]:
    return denoise_nl_means(cube, patch_size=3, patch_distance=3, h=0.5 * sigma, channel_axis=-1)
