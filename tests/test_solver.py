from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BRIEF, ROOT, camera, plain, psnr, scene
from skimage.restoration import denoise_tv_chambolle

import unprism
from unprism.io.checkpoints import Checkpoints
from unprism.optics import Measurement, Operator, View
from unprism.parameters import describe, resolve
from unprism.priors.basis import Basis
from unprism.solvers import PRESETS, Gap, InnerAdmm, NestedAdmm, NetworkAlone, Solver
from unprism.solvers.admm import Admm
from unprism.solvers.data_step import BandedDataStep, Shot
from unprism.solvers.inner import Coupling, inner_loop

SMALL = {
    "paper": {"rounds": 3, "fit.steps": 4, "fit.keep_every": 2, "network.width": 4},
    "default": BRIEF | {"fit.steps": 2, "average": 0.6},
    "dip": {"rounds": 3, "fit.steps": 2},
    "gap-tv": BRIEF,
    "admm-tv": BRIEF,
}


def solver(x, preset="fast", changes=None, device="cpu", **geometry):
    operator = camera(x.shape, **geometry)
    return Solver(
        Measurement((View(operator.forward(x), operator),)), resolve(preset, changes), device
    )


def test_the_papers_network_and_schedule():
    paper = PRESETS["paper"]
    with torch.device("meta"):
        assert sum(p.numel() for p in paper.network.build(28).parameters()) == 33_845_916
    assert sum(map(paper.fit.steps_in, range(paper.rounds))) == 55_000


@pytest.mark.parametrize(
    ("preset", "changes", "kind"),
    [
        ("default", {"network": "none"}, InnerAdmm),
        ("fast", {"network": "small-unet", "fit.rho": 0}, NestedAdmm),
        ("admm-tv", {"inner": "GAP"}, Gap),
        ("gap-tv", {"inner": "admm", "relaxation": 1.5}, InnerAdmm),
        ("paper", {"steps": 0, "result": "network"}, NetworkAlone),
        ("dip", {"steps": 2, "fit.mu": 0.1, "prior": "tv"}, NestedAdmm),
    ],
)
def test_the_parameters_choose_the_method(preset, changes, kind):
    assert type(resolve(preset, changes)) is kind


def test_only_parameters_that_are_used_are_recorded():
    assert not {"fit", "network", "relaxation"} & describe(PRESETS["gap-tv"]).keys()
    assert not {"prior", "eta", "steps"} & describe(PRESETS["dip"]).keys()
    with pytest.warns(match="gap has no use for relaxation"):
        assert resolve("gap-tv", {"relaxation": 1.5}) == PRESETS["gap-tv"]
    with pytest.raises(unprism.InputError, match="`result: network` needs a network"):
        resolve("gap-tv", {"result": "network"})


def test_noise_is_estimated_without_held_out_pixels():
    x = scene(48, 12)
    snapshot = unprism.simulate(plain(x), snr=25)
    usual, none_held_out = (
        unprism.reconstruct(snapshot["y"], snapshot["mask"], preset="fast", parameters=changes)
        for changes in ({}, {"calibration.holdout": 0})
    )
    assert "held_out_error" not in none_held_out.fit
    assert none_held_out.fit["noise_sigma"] == pytest.approx(snapshot.noise_sigma, rel=0.25)
    assert psnr(none_held_out["x"], x) > psnr(usual["x"], x) - 0.5


def test_the_networks_output_is_returned_on_request():
    nested = solver(scene(32), "default", SMALL["default"] | {"result": "network"})
    state = nested.step(nested.step(nested.step(nested.start())))
    assert state.mean is not None
    assert torch.equal(nested.result(state).x, state.network.output * state.scale)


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
    assert psnr(learner.solve().x, x) > psnr(learner.result(learner.start()).x, x) + 3


def test_the_outer_dual_sums_the_gaps_between_x_and_the_network():
    nested = solver(scene(32), "default", SMALL["default"] | {"fit.mu": 1e-3})
    state, total = nested.start(), 0
    for _ in range(3):
        state = nested.step(state)
        total = total - (state.x - state.network.output)
    assert total.abs().max() > 1e-3
    torch.testing.assert_close(state.b, total, atol=1e-5, rtol=0)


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
    assert psnr(solver(x, **geometry).solve().x, x) > 29


@pytest.mark.parametrize("preset", SMALL)
def test_resumed_is_identical_to_uninterrupted(preset):
    x, store = scene(32), Checkpoints(Path("checkpoints"), "key")
    expected, state = (
        solver(x, preset, SMALL[preset]).solve().x,
        solver(x, preset, SMALL[preset]).start(),
    )
    for _ in range(3):
        store.save(state, 0.0)
        fresh = solver(x, preset, SMALL[preset])
        state = fresh.step(store.latest()[0])
    assert torch.equal(fresh.result(state).x, expected)
    assert {"x", "theta", "b", "v"} <= {path.name for path in store.folder.glob("*/*")}
    assert not torch.equal(
        solver(x, "fast", BRIEF | {"seed": 1}).solve().x, solver(x, "fast", BRIEF).solve().x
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
        extended = solver(x, preset, changes | {"rounds": 5})
        assert psnr(extended.solve().x, x) > psnr(extended.result(extended.start()).x, x) + 2
    assert psnr(solver(x, system=f"{examples}/filter_array.py:FilterArray").solve().x, x) > 28


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("preset", ["fast", "default", "gap-tv"])
def test_cuda_agrees_with_the_cpu(preset):
    x = scene(64)
    on_cpu, on_cuda = (
        psnr(solver(x, preset, device=d).solve().x.cpu(), x) for d in ("cpu", "cuda")
    )
    assert on_cuda == pytest.approx(on_cpu, abs=0.3)


def test_steps_neither_leave_the_device_nor_read_values_back():
    """Meta tensors hold no values and refuse to mix with CPU ones, so either fault raises."""
    operator = camera((8, 32, 32))
    operator = operator.with_mask(operator.mask.to("meta"))
    y, z = torch.ones(operator.detector_shape, device="meta"), torch.ones(8, 32, 32, device="meta")
    for prior in (PRESETS["fast"].prior, PRESETS["gap-tv"].prior):
        denoise = prior.denoiser(z, 0.1, Basis(), torch.Generator())
        data = BandedDataStep(Shot(y, operator, Basis(), y, 0.2, free_dark=True))
        inner = inner_loop(data, denoise, Admm(z, z, 0.1), 1, Coupling(z, 0.1))
        assert inner.u.device.type == "meta"


def test_the_solver_does_not_depend_on_the_global_generator():
    nested = solver(scene(32), "default", SMALL["default"])
    first = nested.solve().x
    torch.manual_seed(99)
    assert torch.equal(nested.solve().x, first)


def test_a_solve_that_cannot_fit_is_refused_before_it_allocates():
    operator = Operator(torch.ones(()).expand(1, 10**6, 10**6), (0.0, 2.0))
    with pytest.raises(unprism.SolveError, match="the solve needs about"):
        Solver(Measurement((View(torch.ones(1, 1), operator),)), PRESETS["fast"])
