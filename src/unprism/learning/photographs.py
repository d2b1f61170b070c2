"""The photographs that lend generated scenes their textures: scikit-image's samples."""

from importlib.util import find_spec

from unprism.data import Array
from unprism.errors import require

# Each is in the public domain, under CC0, or has no known restrictions: see docs/training.md.
NAMES = (
    *("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry"),
    *("brick", "camera", "coins", "grass", "gravel", "text"),
)
GAMMA = 2.2


def sample_photographs() -> list[Array]:
    """Linear (row, col, 1 or 3) arrays."""
    require(
        find_spec("skimage"), "generated scenes need scikit-image: pip install 'unprism[train]'"
    )
    import skimage.data

    pictures = (getattr(skimage.data, name)() for name in NAMES)
    return [((p.reshape(*p.shape[:2], -1) / 255) ** GAMMA).astype("float32") for p in pictures]
