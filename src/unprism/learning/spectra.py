"""Random reflectances and lamps, over a spectral range that runs from 0 to 1."""

import numpy as np
from numpy.random import Generator

from unprism.data import Array


def band_places(bands: int, random: Generator) -> Array:
    """Where each band lies. A prism crowds the bands at one end, and a grating does not."""
    even = np.linspace(0, 1, bands)
    places = even - random.uniform(0, 0.4) * even * (1 - even)
    middle, span = random.uniform(0.4, 0.6), random.uniform(0.8, 1.4)
    return middle + span * (places - 0.5)


def reflectance(places: Array, saturation: float, random: Generator) -> Array:
    """Up to three dyes, each with an absorption edge or an absorption band."""
    density = np.zeros_like(places)
    for _ in range(random.integers(1, 4)):
        kind, centre = random.random(), random.uniform(0.05, 0.9)
        if kind < 0.4:  # yellows and reds
            density += random.uniform(0.2, 3) * _edge(centre - places, random.uniform(0.03, 0.13))
        elif kind < 0.6:  # blues
            density += random.uniform(0.2, 2) * _edge(places - centre, random.uniform(0.06, 0.2))
        else:
            width = random.uniform(0.08, 0.25)
            density += random.uniform(0.1, 2) * peak(places, random.uniform(-0.1, 1.1), width)
    spectrum = np.exp(-saturation * (density - density.min())) + random.uniform(0, 0.08)
    return spectrum / spectrum.max()


def rgb_basis(places: Array, random: Generator) -> Array:
    """(3, band) spectra that sum to one, for lifting a photograph's colours."""
    blue = _edge(random.uniform(0.15, 0.35) - places, random.uniform(0.04, 0.1))
    red = _edge(places - random.uniform(0.55, 0.75), random.uniform(0.04, 0.1))
    return np.stack([red, (1 - red - blue).clip(min=0), blue])


def daylight(places: Array, random: Generator) -> Array:
    """A broad lamp times a detector's response, with a little ripple."""
    cosines = np.cos(np.pi * np.arange(1, 5)[:, None] * places)
    trend = random.normal(0, (0.27, 0.13, 0.08, 0.04)) @ cosines
    ripple = np.convolve(random.normal(0, 1, len(places) + 2), (0.4, 1, 0.4), "valid")
    return np.exp(trend + random.uniform(0, 0.025) * ripple)


def line_lamp(bands: int, random: Generator) -> Array:
    """Lasers, LEDs or a fluorescent tube."""
    index, lamp = np.arange(bands), np.full(bands, random.choice([0, 0, 0.05, 0.3]))
    for _ in range(random.integers(1, 6)):
        width = random.choice([0.1, 0.1, 0.7, 1.3])
        lamp = lamp + random.uniform(0.3, 1) * peak(index, int(random.integers(bands)), width)
    return lamp


def peak(places: Array, centre: float, width: float) -> Array:
    return np.exp(-0.5 * ((places - centre) / width) ** 2)


def _edge(distance: Array, width: float) -> Array:
    return 1 / (1 + np.exp(-distance / width))
