import hashlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import BRIEF, psnr, save_capture

import unprism
from unprism.errors import InputError
from unprism.io.weight_records import read_record
from unprism.learning.cameras import generated_camera
from unprism.learning.scenes import generated_scene
from unprism.learning.trainer import first_training
from unprism.optics import Measurement, View
from unprism.parameters import resolve
from unprism.priors import weights
from unprism.priors.basis import Basis
from unprism.priors.regularizers.learnt_tiles import LearntTiles
from unprism.priors.regularizers.tiles import Tiles
from unprism.solvers import Solver


def denoised(prior, noisy):
    return prior.denoiser(noisy, 0.03, Basis(), torch.Generator())(noisy, 0.9 * noisy)


@pytest.mark.parametrize(("bands", "colours"), [(2, 4), (8, 3), (8, 4), (8, 6)])
def test_before_training_it_is_plain_tiles(bands, colours):
    network = first_training(None, 0, torch.device("cpu")).network
    safetensors.torch.save_file(network.state_dict(), "new.safetensors")
    noisy, shape = 0.1 * torch.randn(bands, 20, 30), ((8,), 1, colours)
    plain = denoised(Tiles(*shape), noisy)
    new = denoised(LearntTiles(*shape, weights=Path("new.safetensors")), noisy)
    torch.testing.assert_close(new, plain, atol=1e-4, rtol=0)
    assert (denoised(LearntTiles(*shape), noisy) - plain).abs().max() > 1e-2


def test_the_shipped_weights_beat_plain_tiles_on_new_scenes():
    gains = []
    for seed in range(3):
        random = np.random.default_rng([99, seed])
        camera = generated_camera((32, 96), random, 28)
        x = generated_scene(28, (32, 96), (), random)
        x = x / x.max()
        measurement = Measurement((View(camera.forward(x), camera, known=True),))
        learnt, plain = (
            psnr(Solver(measurement, resolve("fast", {"rounds": 4} | changes)).solve().x, x)
            for changes in ({}, {"prior": {"name": "tiles", "sizes": [16, 8, 6], "grids": 1}})
        )
        gains.append(learnt - plain)
    assert np.mean(gains) > 0.2


def test_the_shipped_weights_came_from_the_documented_command():
    record = read_record(weights.SHIPPED)
    assert (record["scenes"], record["camera"], record["start"]) == ([], None, None)
    assert (record["updates"], record["seed"]) == (4000, 0)


def test_a_result_records_the_digest_of_its_weights():
    save_capture(32)
    learnt, untrained = (
        unprism.reconstruct("y.npy", "mask.npy", preset=preset, parameters=BRIEF).attrs
        for preset in ("fast", "untrained")
    )
    digest = hashlib.sha256(weights.SHIPPED.read_bytes()).hexdigest()
    assert learnt["parameters"]["prior"]["digest"] == digest
    assert untrained["parameters"]["prior"]["name"] == "tiles"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: {"other": torch.ones(3)}, "another network"),
        (lambda tensors: {name: t * torch.nan for name, t in tensors.items()}, "not finite"),
    ],
)
def test_other_weights_are_refused_by_name(change, cause):
    safetensors.torch.save_file(change(weights.read(None).tensors), "odd.safetensors")
    with pytest.raises(InputError, match=f"odd.safetensors.*{cause}"):
        LearntTiles(weights=Path("odd.safetensors"))
