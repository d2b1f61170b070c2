"""Single pictures: PNG, BMP, JPEG and Netpbm."""

from pathlib import Path

import numpy as np

from unprism.data import Array
from unprism.errors import require
from unprism.io.contents import Variable, Variables


def picture(path: Path) -> Variables:
    from PIL import Image

    def load() -> Array:
        with Image.open(path) as image:
            if image.format == "PNG" and image.mode in ("LA", "RGB", "RGBA"):
                from imagecodecs import png_decode  # Pillow would cut these to 8 bits

                return grey(png_decode(path.read_bytes()))
            indirect = image.mode in ("P", "PA", "CMYK")
            values = np.asarray(image.convert("RGBA") if indirect else image)
        return values if values.ndim == 2 else grey(values)

    with Image.open(path) as image:
        require(
            image.format != "PNG" or not getattr(image, "is_animated", False),
            "it is an animation; save its frames as a TIFF or as a folder of pictures",
        )
        return {"image": Variable((image.height, image.width), load)}


def netpbm(path: Path) -> Variables:
    import netpbmfile  # Pillow would stretch 12-bit counts to 16 bits

    with netpbmfile.NetpbmFile(path) as file:
        frames, channels = file.frames, file.depth
        shape = (frames, file.height, file.width)

    def load() -> Array:
        return grey(netpbmfile.imread(path).reshape(*shape, channels))[0 if frames == 1 else ...]

    return {"image": Variable(shape[1:] if frames == 1 else shape, load, 0)}


def is_grey(channels: Array) -> bool:
    """For (..., channel) pixels: grey or red, green and blue, each with or without alpha."""
    colours = channels[..., : 3 if channels.shape[-1] > 2 else 1]
    return np.array_equal(colours, np.broadcast_to(colours[..., :1], colours.shape), equal_nan=True)


def grey(channels: Array) -> Array:
    require(is_grey(channels), "it is a colour picture; unprism needs one channel")
    has_alpha = channels.shape[-1] in (2, 4)
    return opaque_part(channels[..., 0], channels[..., -1]) if has_alpha else channels[..., 0]


def opaque_part(values: Array, alpha: Array) -> Array:
    """Transparent pixels have no data. An alpha that is zero throughout is only padding."""
    if alpha.all() or not alpha.any():
        return values
    return np.ma.masked_where(np.broadcast_to(alpha == 0, values.shape), values)
