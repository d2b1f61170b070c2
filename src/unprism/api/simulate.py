"""From a scene to the snapshot that a camera would take of it."""

from dataclasses import dataclass, field

import torch
import xarray

from unprism.api.bench_errors import BenchErrors
from unprism.api.capture import snapshot_dataset
from unprism.api.geometry import GeometryRequest, resolve_geometry
from unprism.api.inputs import mask_tensor
from unprism.api.simulated_views import MoreViews, shot_seed
from unprism.api.views import with_shots, with_side
from unprism.data import Raster
from unprism.errors import about, require
from unprism.filters import rms
from unprism.limits import check_size
from unprism.optics import Noise, Operator, random_mask
from unprism.parameters import describe
from unprism.scenes.prepare import Preparation


@dataclass(frozen=True)
class Simulation:
    preparation: Preparation = field(default_factory=Preparation)
    geometry: GeometryRequest = field(default_factory=GeometryRequest)
    noise: Noise = field(default_factory=Noise)
    seed: int = 0  # of the noise
    mask_seed: int = 0
    bench: BenchErrors = field(default_factory=BenchErrors)
    views: MoreViews = field(default_factory=MoreViews)

    def __post_init__(self) -> None:
        seeds = (self.seed, self.mask_seed)
        require(all(0 <= seed < 2**32 for seed in seeds), "seeds must lie between 0 and 2^32 - 1")

    def run(self, scene: Raster, mask: Raster | None) -> xarray.Dataset:
        """Without a mask, a random binary one is drawn. Video gives a snapshot a mask's length."""
        scene = self.preparation.apply(scene)
        x = torch.from_numpy(scene.values)
        aperture = mask_tensor(mask) if mask else None
        with about(f"{scene.name} with {mask.name}" if mask else scene.name):
            require(
                len(x) > 1, "the scene is a single picture, not a cube; are the arguments swapped?"
            )
            geometry = resolve_geometry(self.geometry, mask=aperture, scene=scene.values.shape)
            bands = geometry.known_bands(x[:1] if aperture is None else aperture) or len(x)
            require(
                bands == len(x) or (geometry.is_video and len(x) % bands == 0),
                f"the scene has {len(x)} bands, but the mask or the options give {bands}",
            )
            shape = bands, x.shape[1], x.shape[2]
            if aperture is None:
                aperture = random_mask(geometry.optics.mask_shape(shape, geometry), self.mask_seed)
            operator = geometry.optics.operator(shape, aperture, geometry)
            require(operator.mask.max() > 0, "the mask is black where it covers the scene")
            check_size(self.bench.true_operator(operator).detector_shape)
        peak = max(1.0, float(x.max()))
        attrs = {
            "scene": scene.name,
            "simulation": describe(self) | {"geometry": describe(geometry)},
            "peak": peak,
        }

        def shot(nominal: Operator, seed: int) -> xarray.Dataset:
            true_operator = self.bench.true_operator(nominal)
            clean = torch.stack([true_operator.forward(frames) for frames in x.split(bands)])
            y, sigma = self.noise.apply(clean, bands, peak, seed)
            y = self.bench.with_hot_pixels(y, self.seed)  # one sensor takes all shots
            known = nominal.with_mask(self.bench.photograph(nominal.mask))
            own = attrs | {"noise_sigma": sigma}
            return snapshot_dataset(y, known, geometry, scene.wavelengths, own)

        further = [
            (f"shot {index + 1}", shot(moved, shot_seed(self.seed, index)))
            for index, moved in enumerate(self.views.further_operators(operator), 1)
        ]
        snapshot = with_shots(shot(operator, self.seed), further)
        if not self.views.side:
            return snapshot
        light = float(rms(operator.forward(x[:bands])))
        relative_noise = snapshot.attrs["noise_sigma"] / light if light else 0.0
        return with_side(snapshot, *self.views.side_picture(x, relative_noise, self.seed))
