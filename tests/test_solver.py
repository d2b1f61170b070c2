from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BRIEF, ROOT, camera, plain, psnr, scene
from skimage.restoration import denoise_tv_chambolle

import unprism
from unprism.io.checkpoints import Checkpoints
from unprism.optics import Operator
from unprism.parameters import describe, resolve
from unprism.priors.basis import Basis
from unprism.solvers import PRESETS, Measurement, Solver
from unprism.solvers.admm import Admm
from unprism.solvers.inner import DataStep, InnerAdmm

SMALL = {
    "paper": {"rounds": 3, "fit.steps": 4, "fit.keep_every": 2, "network.width": 4},
    "default": BRIEF | {"fit.steps": 2, "average": 0.6},
    "dip": {"rounds": 3, "fit.steps": 2},
    "gap-tv": BRIEF,
    "admm-tv": BRIEF,
}


def solver(x, preset="fast", changes=None, device="cpu", **geometry):
    operator = camera(x.shape, **geometry)
    return Solver(Measurement(operator.forward(x), operator), resolve(preset, changes), device)


def test_the_papers_network_and_schedule():
    paper = PRESETS["paper"]
    with torch.device("meta"):
        assert sum(p.numel() for p in paper.network.build(28).parameters()) == 33_845_916
    assert sum(map(paper.fit.steps_in, range(paper.rounds))) == 55_000


def test_presets_rank_as_they_should():
    x = scene(64, 12)
    scores = {
        name: psnr(solver(x, name).solve(), x) for name in ("gap-tv", "admm-tv", "fast", "default")
    }
    adaptive = psnr(solver(x, "fast", {"prior": "adaptive", "subspace.rank": 6}).solve(), x)
    assert min(scores.values()) > 22
    assert scores["gap-tv"] + 2 < adaptive
    assert scores["gap-tv"] + 6 < scores["fast"] < scores["default"] + 0.3


@pytest.mark.parametrize(
    "changes",
    [
        {"preset": "dip", "rounds": 4, "fit.steps": 30},
        {
            "preset": "paper",
            "rounds": 4,
            "fit.steps": 50,
            "network.width": 8,
            "network.depth": 2,
            "fit.learning_rate": 0.01,
        },
    ],
    ids=lambda changes: changes["preset"],
)
def test_a_network_learns_the_scene(changes):
    x, changes = scene(32, 4), dict(changes)
    learner = solver(x, changes.pop("preset"), changes)
    assert psnr(learner.solve(), x) > psnr(learner.estimate(learner.start()), x) + 3


def test_the_outer_dual_sums_the_gaps_between_x_and_the_network():
    nested = solver(scene(32), "default", SMALL["default"] | {"fit.mu": 1e-3})
    state, total = nested.start(), 0
    for _ in range(3):
        state = nested.step(state)
        total = total - (state.tensors["x"] - state.tensors["output"])
    assert total.abs().max() > 1e-3
    torch.testing.assert_close(state.tensors["b"], total, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "geometry",
    [
        {"direction": "up"},
        {"step": 1.4, "direction": "left"},
        {"system": "dual"},
        {"system": "video"},
    ],
    ids=str,
)
def test_one_solver_serves_all_optics_and_odd_sizes(geometry):
    x = scene(56, 6)[:, :45, :53]
    assert psnr(solver(x, **geometry).solve(), x) > 29


@pytest.mark.parametrize("preset", SMALL)
def test_resumed_is_identical_to_uninterrupted(preset):
    x, store = scene(32), Checkpoints(Path("checkpoints"), "key")
    expected, state = (
        solver(x, preset, SMALL[preset]).solve(),
        solver(x, preset, SMALL[preset]).start(),
    )
    for _ in range(3):
        store.save(state, 0.0)
        fresh = solver(x, preset, SMALL[preset])
        state = fresh.step(store.latest()[0])
    assert torch.equal(fresh.estimate(state), expected)
    assert {"x", "theta", "b", "v"} <= state.tensors.keys()
    assert not torch.equal(
        solver(x, "fast", BRIEF | {"seed": 1}).solve(), solver(x, "fast", BRIEF).solve()
    )


@pytest.mark.parametrize("preset", PRESETS)
def test_stored_parameters_give_the_same_settings(preset):
    assert resolve("fast", describe(PRESETS[preset])) == PRESETS[preset]


def test_divergence_is_an_error():
    broken = solver(scene(32), "fast", BRIEF | {"prior": lambda cube, sigma: cube * np.nan})
    with pytest.raises(unprism.SolveError, match="diverged in round 1"):
        broken.solve()


def test_running_out_of_memory_says_what_to_change():
    with pytest.raises(unprism.SolveError, match="out of memory; crop or bin"):
        unprism.reconstruct(
            unprism.simulate(plain(scene())), parameters={"prior": lambda *_: torch.empty(2**58)}
        )


def test_a_library_denoiser_plugs_in():
    def denoiser(cube, sigma):
        return denoise_tv_chambolle(cube, weight=sigma, channel_axis=-1, max_num_iter=10)

    x = scene(48)
    snapshot = unprism.simulate(plain(x))
    cube = unprism.reconstruct(snapshot, preset="admm-tv", parameters={"prior": denoiser})
    idle = unprism.reconstruct(
        snapshot, preset="admm-tv", parameters={"prior": lambda cube, _: cube}
    )
    assert psnr(cube["x"], x) > psnr(idle["x"], x) + 1


def test_the_documented_extensions_work():
    examples = ROOT / "docs" / "examples"
    x = scene(48)
    for preset, changes in [
        (
            "admm-tv",
            {"prior": {"name": "plugin", "function": f"{examples}/denoiser.py:non_local_means"}},
        ),
        ("admm-tv", {"prior": f"{examples}/smooth.py:Smooth"}),
        ("default", {"network": f"{examples}/shallow.py:Shallow", "fit.steps": 2}),
    ]:
        assert psnr(solver(x, preset, changes | {"rounds": 5}).solve(), x) > 20
    assert psnr(solver(x, system=f"{examples}/filter_array.py:FilterArray").solve(), x) > 28


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("preset", ["fast", "default", "gap-tv"])
def test_cuda_agrees_with_the_cpu(preset):
    x = scene(64)
    on_cpu, on_cuda = (psnr(solver(x, preset, device=d).solve().cpu(), x) for d in ("cpu", "cuda"))
    assert on_cuda == pytest.approx(on_cpu, abs=0.3)


def test_steps_neither_leave_the_device_nor_read_values_back():
    """Meta tensors hold no values and refuse to mix with CPU ones, so either fault raises."""
    operator = camera((8, 32, 32))
    operator = operator.with_mask(operator.mask.to("meta"))
    y, z = torch.ones(operator.detector_shape, device="meta"), torch.ones(8, 32, 32, device="meta")
    for prior in (PRESETS["fast"].prior, PRESETS["gap-tv"].prior):
        denoise = prior.denoiser(z, 0.1, Basis(), torch.Generator())
        inner = InnerAdmm(
            Admm(z, z, z, 0.1), DataStep(y, operator, Basis(), y, 0.2), denoise, z, 0.1
        )
        assert inner.step().device.type == "meta"


def test_the_solver_does_not_depend_on_the_global_generator():
    nested = solver(scene(32), "default", SMALL["default"])
    first = nested.solve()
    torch.manual_seed(99)
    assert torch.equal(nested.solve(), first)


def test_a_solve_that_cannot_fit_is_refused_before_it_allocates():
    operator = Operator(torch.ones(()).expand(1, 10**6, 10**6), (0.0, 2.0))
    with pytest.raises(unprism.SolveError, match="the solve needs about"):
        Solver(Measurement(torch.ones(1, 1), operator), PRESETS["fast"])
