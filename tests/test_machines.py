"""Other machines and other programs: devices, a caller's torch settings, and busy cores."""

import os
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import scene, shoot
from pretend_device import DEVICE, MixedDevicesError, pretend_device
from scipy import ndimage

import unprism
from unprism import devices
from unprism.api import contention
from unprism.api.torch_defaults import torch_defaults
from unprism.optics import Measurement, Operator, View
from unprism.priors.regularizers.plugin import Plugin
from unprism.solvers import PRESETS, VIDEO_PRESETS, Solver

X = scene(32, 4).numpy()
MASK = ndimage.gaussian_filter((np.random.default_rng(0).random((32, 32)) < 0.5) * 1.0, 0.5)
MASK = MASK.astype(np.float32)
Y = shoot(X, MASK)
SHORT = {"rounds": 2, "steps": 2, "network": "small-unet", "fit.steps": 1}


def shortened(settings):
    changes = {"rounds": 2}
    if hasattr(settings, "steps"):
        changes["steps"] = 2
    if getattr(settings, "network", None):
        changes["fit"] = replace(settings.fit, steps=1, keep_every=min(settings.fit.keep_every, 1))
        changes["network"] = replace(settings.network, width=4)
    return replace(settings, **changes)


def spectral(y):
    operator = Operator(torch.tensor(MASK)[None], (0.0, 2.0, 4.0, 6.0))
    return Measurement((View(torch.tensor(y), operator),))


def on_both_devices(measurement, settings):
    with pretend_device() as device:
        there = Solver(measurement, settings, device).solve()
        assert there.x.device == device
        x = there.x.cpu()
    torch.testing.assert_close(x, Solver(measurement, settings).solve().x, atol=2e-3, rtol=0)
    return there.fits[0]


def test_the_pretend_device_refuses_what_cuda_would():
    with pretend_device() as device:
        there = torch.ones(3, device=device)
        assert (there * torch.tensor(2.0))[torch.tensor([0, 1])].tolist() == [2, 2]
        for mistake in (
            lambda: there + torch.ones(3),
            lambda: torch.ones(3)[there > 0],
            lambda: there.normal_(generator=torch.Generator().manual_seed(1)),
        ):
            with pytest.raises(MixedDevicesError):
                mistake()
        with pytest.raises((RuntimeError, TypeError)):
            there.numpy()


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_solves_on_another_device(preset):
    settings = shortened(PRESETS[preset])
    unaligned = replace(settings.calibration, align=False, check=False)
    on_both_devices(spectral(Y), replace(settings, calibration=unaligned))


def test_a_moved_mask_and_hot_pixels_on_another_device():
    y = shoot(X, ndimage.shift(MASK, (1.4, 0), mode="reflect"))
    y[5::7, 9] += y.max() * np.array([3, 0.5, 0.3, 0.2])
    fit = on_both_devices(spectral(y), shortened(PRESETS["fast"]))
    assert fit.alignment["shift_down_px"] == pytest.approx(1.4, abs=0.3)
    assert fit.hot_count >= 2


def test_video_on_another_device():
    masks = np.stack([np.roll(MASK, 5 * frame, 0) for frame in range(4)])
    view = View(torch.tensor((masks * X).sum(0)), Operator(torch.tensor(masks), (0.0,) * 4))
    on_both_devices(Measurement((view,)), shortened(VIDEO_PRESETS["fast"]))


def test_an_interrupted_call_resumes_on_another_device(monkeypatch):
    changes = SHORT | {"calibration.align": False, "calibration.check": False}
    whole = unprism.reconstruct(Y, MASK, parameters=changes)
    monkeypatch.setattr("unprism.api.reconstruct.choose_device", lambda name: DEVICE)
    step, rounds = Solver.step, []

    def interrupted_once(solver, state, tick):
        rounds.append(state.round)
        if rounds == [0, 1]:
            raise KeyboardInterrupt
        return step(solver, state, tick)

    monkeypatch.setattr(Solver, "step", interrupted_once)
    with pretend_device():
        with pytest.raises(KeyboardInterrupt):
            unprism.reconstruct(Y, MASK, "cube.zarr", parameters=changes)
        resumed = unprism.reconstruct(Y, MASK, "cube.zarr", parameters=changes)
    assert rounds == [0, 1, 1]
    np.testing.assert_allclose(resumed["x"], whole["x"], atol=2e-3)


@pytest.fixture
def cards(monkeypatch):
    """Two cards that torch calls available, and the set of those that it has kernels for."""
    working, ones = set(), torch.ones

    def launch(*size, device):
        if (device.index or 0) not in working:
            raise RuntimeError("CUDA error: no kernel image is available for execution\nAdvice")
        return ones(*size)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", launch)
    return working


def test_auto_passes_over_cards_without_kernels(cards):
    with pytest.warns(UserWarning, match="on the CPU.*no kernel image"):
        assert devices.choose_device() == torch.device("cpu")
    cards.add(1)
    assert devices.choose_device() == torch.device("cuda:1")
    with pytest.raises(unprism.InputError, match=r"cannot use device 'cuda:0'.*no kernel image"):
        devices.choose_device("cuda:0")
    cards.add(0)
    assert devices.choose_device() == torch.device("cuda")


def test_only_a_failed_allocation_is_called_out_of_memory():
    with pytest.raises(unprism.SolveError, match="out of memory"), devices.solver_memory():
        torch.empty(2**58)
    with pytest.raises(unprism.SolveError, match="out of memory"), devices.solver_memory():
        raise torch.OutOfMemoryError("Tried to allocate 2 GiB")
    with pytest.raises(RuntimeError, match="single memory location"), devices.solver_memory():
        torch.zeros(1).expand(3).add_(1)
    with pytest.raises(RuntimeError, match="illegal"), devices.solver_memory():
        raise RuntimeError("CUDA error: an illegal memory access was encountered")


@contextmanager
def changed(set_value, value, before):
    set_value(value)
    try:
        yield
    finally:
        set_value(before)


CALLERS = {
    "inference mode": torch.inference_mode,
    "no grad": torch.no_grad,
    "autocast": lambda: torch.autocast("cpu"),
    "float64": lambda: changed(torch.set_default_dtype, torch.float64, torch.float32),
    "default device": lambda: changed(torch.set_default_device, "meta", None),
    "medium": lambda: changed(torch.set_float32_matmul_precision, "medium", "highest"),
    "tf32": lambda: torch.backends.flags(fp32_precision="tf32"),
}


def torch_settings():
    backends = torch.backends
    operations = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul
    return {
        "modes": (torch.is_inference_mode_enabled(), torch.is_grad_enabled()),
        "autocast": torch.is_autocast_enabled("cpu"),
        "tensors": (torch.get_default_dtype(), torch.get_default_device()),
        "precision": [operation.fp32_precision for operation in operations],
    }


@pytest.fixture(scope="module")
def usual():
    return unprism.reconstruct(Y, MASK, parameters=SHORT)["x"].values


@pytest.mark.parametrize("caller", CALLERS)
def test_a_callers_settings_neither_change_a_solve_nor_are_lost(usual, caller, monkeypatch):
    step, seen = Solver.step, []
    monkeypatch.setattr(
        Solver, "step", lambda *given: seen.append(torch_settings()) or step(*given)
    )
    with CALLERS[caller]():
        before = torch_settings()
        cube = unprism.reconstruct(Y, MASK, parameters=SHORT)
        assert torch_settings() == before
    np.testing.assert_array_equal(cube["x"], usual)
    assert seen[0]["precision"] == ["ieee"] * 3  # few CPUs would show a lower one in the cube


@pytest.mark.parametrize("caller", CALLERS)
def test_a_callers_settings_do_not_change_a_simulation(caller):
    options = {"bin": 8, "snr": 30, "step": 1.5}
    with CALLERS[caller]():
        y = unprism.simulate("builtin:chart", **options)["y"]
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y, unprism.simulate("builtin:chart", **options)["y"])


def test_settings_return_when_the_last_of_two_overlapping_calls_ends():
    entered, leave = threading.Event(), threading.Event()

    def other_call():
        with torch_defaults():
            entered.set()
            leave.wait()

    with CALLERS["float64"]():
        other = threading.Thread(target=other_call)
        other.start()
        entered.wait()
        with torch_defaults():
            leave.set()
            other.join()
            assert torch.get_default_dtype() == torch.float32
        assert torch.get_default_dtype() == torch.float64


class Smoother(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.kernel = torch.nn.Parameter(torch.full((1, 1, 3, 3), 1 / 9))
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, cube, sigma):
        self.calls += 1
        return torch.nn.functional.conv2d(cube[:, None], self.kernel, padding=1)[:, 0]


def made_for_inference():
    with torch.inference_mode():
        return Smoother()


def gradient_step(cube, sigma):
    """The same smoothing, as a step down the gradient of an energy."""
    cube.requires_grad_()
    energy = (cube * (cube - Smoother()(cube, sigma))).sum() / 2
    return cube - torch.autograd.grad(energy, cube)[0]


def solved_with(function, arrays="torch"):
    changes = SHORT | {"prior": Plugin(function, arrays)}
    return unprism.reconstruct(Y, MASK, parameters=changes, preset="admm-tv")["x"].values


@pytest.mark.parametrize(
    "make",
    [
        Smoother,
        lambda: Smoother().double(),
        lambda: Smoother().double().forward,
        made_for_inference,
        lambda: torch.inference_mode()(Smoother().forward),
        lambda: gradient_step,
    ],
)
def test_a_torch_denoiser_with_weights_acts_as_the_same_filter_in_numpy(make):
    def smooth(cube, sigma):
        return ndimage.uniform_filter(cube[::-1], (3, 3, 1), mode="constant")[::-1]

    np.testing.assert_allclose(solved_with(make()), solved_with(smooth, "numpy"), atol=1e-3)


linux_only = pytest.mark.skipif(
    not Path("/proc/self/schedstat").exists(), reason="needs Linux's scheduler statistics"
)


@linux_only
def test_sleeping_teams_outnumber_the_cpus_and_change_no_result():
    def solve():
        return Solver(spectral(Y), shortened(PRESETS["fast"])).solve().x

    with changed(torch.set_num_threads, 2, 1):
        alone, before = solve(), set(threading.enumerate())
        with contention.sleeping_teams():
            leaders = set(threading.enumerate()) - before
            assert 2 + len(leaders) > len(os.sched_getaffinity(0))  # each has one worker
            assert torch.equal(solve(), alone)
        assert not any(leader.is_alive() for leader in leaders)


def test_threads_stop_spinning_only_while_they_wait_for_cores(monkeypatch):
    calm, events = [0.01] * contention.CALM_LOOKS, []

    def shares(done):
        for look, share in enumerate([0.01, 0.5, 0.01, 0.5, *calm, 0.01, 0.5]):
            events.append(look)
            yield share

    def teams():
        events.append("sleep")
        stack = ExitStack()
        stack.callback(events.append, "spin")
        return stack

    monkeypatch.setattr(contention, "THREADS", Path.cwd())
    monkeypatch.setattr(contention, "_waiting_shares", shares)
    monkeypatch.setattr(contention, "sleeping_teams", teams)
    with changed(torch.set_num_threads, 2, 1), contention.yielding_to_other_work():
        pass
    last = 3 + len(calm)
    assert events == [
        *(0, 1, "sleep", *range(2, last + 1), "spin"),
        *(last + 1, last + 2, "sleep", "spin"),
    ]
