"""OpenEXR, whose channels may be named for wavelengths: `w450nm`, or `S0.450,5nm`."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from unprism.data import Array
from unprism.io.contents import Variable, Variables
from unprism.io.readers.pictures import grey
from unprism.io.wavelengths import in_nanometres

# The spectral layout puts a dot after the layer's name, and so writes decimals with a comma.
SPECTRAL_CHANNEL = re.compile(r"(?P<layer>S\d\.|.*?)(?P<number>\d+([.,]\d+)?) ?(?P<unit>nm|um)")


def exr(path: Path) -> Variables:
    import OpenEXR
    from natsort import natsorted

    def stack(part: int, names: list[str]) -> Array:
        channels = OpenEXR.File(str(path), separate_channels=True).channels(part)
        return np.stack([channels[name].pixels for name in names])

    def colours(part: int) -> Array:
        return grey(np.moveaxis(stack(part, list("RGB")), 0, -1))

    variables = {}
    parts = OpenEXR.File(str(path), header_only=True).parts
    for index, part in enumerate(parts):
        prefix = f"{part.name()}/" if len(parts) > 1 else ""
        first, last = part.header["dataWindow"]
        cols, rows = (int(end) - int(start) + 1 for start, end in zip(first, last, strict=True))
        names = [channel.name for channel in part.header["channels"] if channel.name != "A"]
        # Beside spectral channels, red, green and blue are only a preview.
        for layer, bands in _spectral_layers(names).items():
            load = partial(stack, index, sorted(bands, key=bands.__getitem__))
            wavelengths = np.sort(list(bands.values()))
            variables[prefix + layer] = Variable((len(bands), rows, cols), load, 0, wavelengths)
        if any(map(SPECTRAL_CHANNEL.fullmatch, names)):
            continue
        if sorted(names) == sorted("RGB"):
            variables[prefix + "image"] = Variable((rows, cols), partial(colours, index))
        else:
            bands_only = natsorted(set(names) - set("RGB")) or names
            load = partial(stack, index, bands_only)
            variables[prefix + "image"] = Variable((len(bands_only), rows, cols), load, 0)
    return variables


def _spectral_layers(names: list[str]) -> dict[str, dict[str, float]]:
    """Each layer's channels, with their wavelengths."""
    layers: dict[str, dict[str, float]] = {}
    for name in names:
        if found := SPECTRAL_CHANNEL.fullmatch(name):
            number = float(found["number"].replace(",", "."))
            layer = layers.setdefault(found["layer"].strip("._") or "image", {})
            layer[name] = float(in_nanometres(np.array([number]), found["unit"])[0])
    return layers
