"""Generated training scenes: heaps of shaded and textured objects, and lifted photographs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from unprism.data import Array
from unprism.learning import spectra

Size = tuple[int, int]
# Scenes are drawn this much finer than they are used, so that edges are not aliased.
OVERSAMPLING = 2
PHOTOGRAPH_SHARE, LINE_LAMP_SHARE = 0.3, 0.06


def generated_scene(
    bands: int, size: Size, photographs: Sequence[Array], random: Generator
) -> Tensor:
    """A (band, row, col) cube. `photographs` are linear (row, col, 1 or 3) arrays."""
    fine = OVERSAMPLING * size[0], OVERSAMPLING * size[1]
    places = spectra.band_places(bands, random)
    coloured = [photograph for photograph in photographs if photograph.shape[2] == 3]
    if coloured and random.random() < PHOTOGRAPH_SHARE:
        cube = _lifted(_crop(coloured, fine, random), places, random)
    else:
        cube = _heap(fine, places, photographs, random)
    lines = random.random() < LINE_LAMP_SHARE
    lamp = spectra.line_lamp(bands, random) if lines else spectra.daylight(places, random)
    seen = _grainy(_through_lens(torch.tensor(cube, dtype=torch.float32), random), random)
    return seen * torch.tensor(lamp, dtype=torch.float32)[:, None, None]


def log_uniform(low: float, high: float, random: Generator) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def smooth_field(size: Size, spacing: float, random: Generator) -> Array:
    """Random values of about unit rms that change over `spacing` pixels."""
    knots = random.standard_normal([2 + int(length / spacing) for length in size])
    return _resized(knots[..., None], size, "bicubic")[..., 0]


def _resized(picture: Array, size: Size, mode: Literal["bicubic", "bilinear"]) -> Array:
    planes = torch.tensor(picture.copy(), dtype=torch.float32).permute(2, 0, 1)[None]
    return F.interpolate(planes, size, mode=mode, antialias=True)[0].permute(1, 2, 0).numpy()


def _crop(photographs: Sequence[Array], size: Size, random: Generator) -> Array:
    """A part of one of the photographs, turned, mirrored and zoomed."""
    picture = np.rot90(photographs[int(random.integers(len(photographs)))], int(random.integers(4)))
    picture = picture[:: random.choice([-1, 1])]
    least = max(size[0] / picture.shape[0], size[1] / picture.shape[1])
    zoom = max(log_uniform(0.6, 2.5, random), least)
    rows, cols = int(size[0] / zoom), int(size[1] / zoom)
    top, left = (
        random.integers(n - m + 1) for n, m in zip(picture.shape, (rows, cols), strict=False)
    )
    return _resized(picture[top : top + rows, left : left + cols], size, "bicubic").clip(min=0)


def _lifted(picture: Array, places: Array, random: Generator) -> Array:
    """A photograph with its colours shuffled, and spread over the bands."""
    colours = picture.transpose(2, 0, 1)[random.permutation(3)] + 0.003
    grey = colours.mean(0)
    colours = grey * (colours / grey) ** random.uniform(0.5, 2)
    basis = spectra.rgb_basis(places, random).astype(np.float32)
    if random.random() < 0.5:  # as lights mix
        return np.tensordot(basis, colours, (0, 0))
    return np.exp(np.tensordot(basis, np.log(colours), (0, 0)))  # as dyes do


@dataclass(frozen=True)
class _Surface:
    """Each pixel shows a blend of two pigments, shaded, plus a white gloss."""

    pigments: Array  # (2, row, col) indices into the palette
    blend: Array
    shading: Array
    gloss: Array


@dataclass(frozen=True)
class _Style:
    """What the objects of one scene have in common."""

    pigment_count: int
    textures: list[Array]
    wobble: list[Array]  # displaces the outlines of round objects
    box_share: float
    box_angle: float
    dimmest: float


def _heap(size: Size, places: Array, photographs: Sequence[Array], random: Generator) -> Array:
    """The dead leaves model: objects of all sizes, each in front of the one before."""
    saturation = random.uniform(0.2, 1.3)
    palette = np.stack(
        [
            spectra.reflectance(places, saturation * max(0, random.uniform(-0.3, 1.3)), random)
            for _ in range(random.integers(3, 30))
        ],
        axis=1,
    ).astype(np.float32)
    style = _Style(
        pigment_count=palette.shape[1],
        textures=[_texture(size, photographs, random) for _ in range(3)],
        wobble=[
            random.uniform(0, 6) * smooth_field(size, random.uniform(18, 64), random) for _ in "rc"
        ],
        box_share=random.random() ** 2,
        box_angle=random.uniform(0, np.pi) * (random.random() < 0.6) + random.uniform(-0.04, 0.04),
        dimmest=random.uniform(0.08, 0.4),
    )
    backdrop = log_uniform(0.01, 0.6, random) * np.exp(0.3 * smooth_field(size, 128, random))
    if random.random() < 0.3:
        backdrop *= style.textures[0] ** random.uniform(0.1, 1)
    surface = _Surface(np.zeros((2, *size), int), 0 * backdrop, backdrop, 0 * backdrop)

    density = log_uniform(3, 250, random)  # objects in 256 x 256 pixels
    smallest, largest = max(3, 150 / density**0.6), random.uniform(40, 150)
    for _ in range(2 + int(density * size[0] * size[1] / 256**2)):
        radius = min(largest, smallest * (1 - random.random()) ** -0.7)
        _add_object(surface, style, radius, random)

    first, second = palette[:, surface.pigments[0]], palette[:, surface.pigments[1]]
    light = surface.shading * np.exp(0.2 * smooth_field(size, 128, random))
    return (first + surface.blend * (second - first)) * light + surface.gloss


def _texture(size: Size, photographs: Sequence[Array], random: Generator) -> Array:
    """A positive picture with a mean of one."""
    if photographs and random.random() < 0.85:
        picture = _crop(photographs, size, random).mean(2) + 0.02
    else:
        octaves = (smooth_field(size, spacing, random) for spacing in (3, 7, 16, 40))
        picture = np.exp(sum(random.uniform(0, 0.4) * octave for octave in octaves))
    return picture / picture.mean()


def _add_object(surface: _Surface, style: _Style, radius: float, random: Generator) -> None:
    centre = random.uniform(0, surface.shading.shape)
    reach = 1.6 * radius  # takes in a box's corners and a ball's shadow
    near = tuple(slice(max(0, int(at - reach)), int(at + reach) + 1) for at in centre)
    places: Array = np.indices(surface.shading[near].shape, np.float32)
    rows, cols = places[0], places[1]
    down, right = rows + float(near[0].start - centre[0]), cols + float(near[1].start - centre[1])
    is_box = random.random() < style.box_share
    if not is_box:
        down, right = down + style.wobble[0][near], right + style.wobble[1][near]
    angle = style.box_angle if is_box else random.uniform(0, np.pi)
    aspect = random.uniform(0.5, 1) if random.random() < 0.8 else random.uniform(0.03, 0.3)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    along = (cos * right + sin * down) / radius
    across = (cos * down - sin * right) / (radius * aspect)
    distance = np.maximum(abs(along), abs(across)) if is_box else np.hypot(along, across)

    tilt = random.uniform(-1, 1) * along + random.uniform(-1, 1) * across
    shading, gloss = 1 + 0.1 * tilt, 0 * tilt
    if not is_box and random.random() < 0.7:  # a ball, with its shadow
        facing = (0.8 * np.sqrt((1 - distance**2).clip(min=0)) + 0.5 * tilt).clip(min=0)
        facing *= distance < 1
        shading = 0.1 + facing
        if random.random() < 0.3:
            highlight = (facing / max(facing.max(), 1e-3)).clip(min=0.9) ** random.uniform(50, 600)
            gloss = random.uniform(0, 1.2) * highlight
        shadow = np.exp(-(np.hypot(along - 0.2, across - 0.2).clip(max=2) ** 4))
        surface.shading[near] *= 1 - random.uniform(0, 0.6) * shadow
    texture, pattern = (style.textures[random.integers(3)][near] for _ in range(2))
    finish = random.random()
    if finish < 0.45:
        shading = shading * texture ** random.uniform(0.1, 1)
    elif finish < 0.52:
        stripes = np.tanh(random.uniform(1, 4) * np.sin(along * radius * random.uniform(0.15, 1)))
        shading = shading * (1 + random.uniform(0.2, 0.9) * stripes)
    blend = 0.5 * pattern if random.random() < 0.5 else 0.5 + 0.5 * along

    inside = distance < 1
    for layer in surface.pigments:
        layer[near][inside] = random.integers(style.pigment_count)
    surface.blend[near][inside] = blend[inside].clip(0, 1) * max(0, random.uniform(-1, 1))
    surface.shading[near][inside] = log_uniform(style.dimmest, 1, random) * shading[inside]
    surface.gloss[near][inside] = gloss[inside]


def _through_lens(cube: Tensor, random: Generator) -> Tensor:
    """Blurred, more so away from the band that is in focus, and binned."""
    bands, radius = len(cube), 6
    defocus = torch.linspace(-1, 1, bands)[:, None] - random.uniform(-1, 1)
    sigma = log_uniform(0.4, 2, random) * (1 + random.uniform(0, 0.5) * defocus**2)
    taps = torch.exp(-0.5 * (torch.arange(-radius, radius + 1) / sigma).clamp(-8, 8) ** 2)
    taps /= taps.sum(1, keepdim=True)
    padded = F.pad(cube[None], (radius,) * 4, mode="reflect")
    blurred = F.conv2d(padded, taps[:, None, None], groups=bands)
    blurred = F.conv2d(blurred, taps[:, None, :, None], groups=bands)
    return F.avg_pool2d(blurred, OVERSAMPLING)[0]


def _grainy(cube: Tensor, random: Generator) -> Tensor:
    """With its bright end at one, and the grain of a measured cube."""
    cube = cube / cube.flatten()[::7].quantile(0.995).clamp(min=1e-3)
    grain = log_uniform(0.0015, 0.025, random)
    shared, own = (
        torch.from_numpy(random.standard_normal(shape, np.float32))
        for shape in (cube.shape[1:], cube.shape)
    )
    noisy = cube * (1 + 2 * grain * shared) + 0.4 * grain * (cube.relu() + 0.02).sqrt() * own
    return noisy.clamp(0, 3)
