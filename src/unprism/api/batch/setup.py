"""What all captures of a batch share. It is read and checked once, before any of them."""

import inspect
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from unprism.api.calls.reconstruct import reconstruct
from unprism.api.camera.captures import require_no_optics
from unprism.api.camera.file import Camera, read_camera
from unprism.api.geometry import GeometryRequest, resolve_geometry
from unprism.api.inputs import gather
from unprism.api.own_weights import with_weights
from unprism.data import Array, Raster
from unprism.devices import choose_device
from unprism.errors import InputError, require
from unprism.io.digests import file_digest
from unprism.io.read import read
from unprism.io.wavelengths import read_wavelengths
from unprism.keys import Fingerprint, code_key, key, settings_key
from unprism.parameters import resolve
from unprism.solvers import Settings

OF_ONE_SCENE = ("also", "side")
NOT_IN_THE_KEY = ("device", "overwrite")
# The key has what these resolve to, so that a file counts by its contents.
RESOLVED = ("mask", "dark", "camera", "wavelengths", "offsets", "parameters", "weights")


@dataclass(frozen=True, eq=False)
class Setup:
    """`options` are the keywords of `reconstruct`, with these values in place of their files."""

    options: dict[str, Any]
    mask: Raster | None
    dark: Raster | None
    camera: Camera | None
    wavelengths: Array | None
    geometry: GeometryRequest
    settings: Settings

    def key(self) -> str | None:
        """Of all that decides a cube but its snapshot. None if the settings have no key."""
        method = settings_key(self.settings)
        if not method:
            return None
        pictures = [each and [each.values, each.wavelengths] for each in (self.mask, self.dark)]
        camera = self.camera and self.camera.dataset()
        arrays = camera and {name: array.values for name, array in camera.variables.items()}
        optics = Fingerprint(resolve_geometry(self.geometry).optics).key()
        others = {
            name: _by_contents(value)
            for name, value in self.options.items()
            if name not in (*RESOLVED, *NOT_IN_THE_KEY)
        }
        return key(
            [method, code_key(__name__), others],
            [pictures, self.wavelengths, asdict(self.geometry), optics],
            [arrays, camera and camera.attrs],
        )


def read_setup(given: Mapping[str, Any]) -> Setup:
    keywords = inspect.signature(reconstruct).bind_partial(**given)
    keywords.apply_defaults()
    options = dict(keywords.arguments)
    del options["output"], options["progress"]
    for name in OF_ONE_SCENE:
        require(
            options.get(name) is None, f"{name} belongs to one scene, so a batch cannot take it"
        )

    mask, dark, camera, listed = map(options.get, ("mask", "dark", "camera", "wavelengths"))
    layout = options["mask_variable"], options["mask_band_axis"]
    geometry = gather(GeometryRequest, options | {"system": options["optics"]})
    if camera is not None:
        require_no_optics(mask, geometry)
    values: dict[str, Any] = {
        "mask": None if mask is None else read(mask, "mask", *layout),
        "dark": None if dark is None else read(dark, "dark"),
        "camera": None if camera is None else read_camera(camera),
        "wavelengths": None if listed is None else read_wavelengths(listed),
    }
    options["device"] = str(choose_device(options["device"]))
    return Setup(options | values, geometry=geometry, settings=_settings(options), **values)


def _settings(options: Mapping[str, Any]) -> Settings:
    preset, changes, seed = options["preset"], dict(options["parameters"] or {}), options["seed"]
    changes |= {} if seed is None else {"seed": seed}
    try:
        settings = resolve(preset, changes)
    except InputError:
        with suppress(InputError):  # a stored snapshot may be a video, whose prior has other keys
            return resolve(preset, changes, video=True)
        raise
    return settings if options["weights"] is None else with_weights(settings, options["weights"])


def _by_contents(value: Any) -> Any:
    is_file = isinstance(value, str | os.PathLike) and os.path.isfile(value)
    return file_digest(Path(value)) if is_file else value
