import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import camera, scene
from skimage.restoration import denoise_tv_chambolle

from unprism.priors.basis import Basis, Subspace
from unprism.priors.regularizers.tiles import Tiles
from unprism.priors.regularizers.tv import Tv
from unprism.solvers.admm import Admm
from unprism.solvers.data_step import BandedDataStep, Shot
from unprism.solvers.inner import Coupling, inner_loop


@pytest.mark.parametrize("relaxation", [1.0, 1.7])
def test_engine_meets_the_lasso_optimality_conditions(relaxation):
    matrix, y, weight = torch.randn(30, 60).double(), torch.randn(30).double(), 1.5
    engine = Admm(*torch.zeros(2, 60).double(), penalty=2.0, relaxation=relaxation)

    def fit(point):
        normal = matrix.T @ matrix + engine.penalty * torch.eye(60)
        return torch.linalg.solve(normal, matrix.T @ y + engine.penalty * point)

    for step in range(1500):
        if step == 1499:  # at the optimum, a new penalty must not move anything
            engine = engine.with_penalty(9.0)
        z, previous = fit(engine.centre()), engine.u
        point = engine.point(z)
        u = F.softshrink(point, weight / engine.penalty)
        engine = Admm.after(point, u, engine.penalty, relaxation)
    pull, active = matrix.T @ (y - matrix @ engine.u), engine.u != 0
    assert 0 < active.sum() < 30
    torch.testing.assert_close(pull[active], weight * engine.u[active].sign(), atol=1e-6, rtol=0)
    assert pull[~active].abs().max() <= weight
    assert max(engine.residuals(z, previous)) < 1e-7


def test_inner_loop_matches_a_primal_dual_tv_solver():
    x = scene(12, 3).double()
    operator = camera(x.shape)
    y, anchor = operator.forward(x), x + 0.1 * torch.randn_like(x)
    weight, eta, mu = 0.02, 0.4, 0.1

    # Condat's iteration, on a dense H and with differences of its own.
    matrix = np.stack(
        [operator.forward(e).flatten() for e in torch.eye(x.numel()).view(-1, *x.shape)], 1
    )
    z, dual = np.zeros(x.shape), np.zeros((2, *x.shape))
    for _ in range(6000):
        gradient = (matrix.T @ (matrix @ z.ravel() - y.numpy().ravel())).reshape(z.shape)
        gradient += mu * (z - anchor.numpy())
        gradient -= sum(np.diff(dual[k], axis=k + 1, prepend=0) for k in (0, 1))
        new = z - 0.25 * gradient
        ahead, z = 2 * new - z, new
        dual += 0.25 * np.stack(
            [np.diff(ahead, axis=k, append=ahead.take([-1], k)) for k in (1, 2)]
        )
        dual /= np.maximum(1, np.hypot(*dual) / weight)

    data = BandedDataStep(Shot(y, operator, Basis(), torch.ones_like(y), eta + mu))
    denoise = Tv(steps=10, warm=True).denoiser(x, weight / eta, Basis(), None)
    start = Admm(*torch.zeros(2, *x.shape).double(), eta)
    found = inner_loop(data, denoise, start, 500, Coupling(anchor, mu)).u
    np.testing.assert_allclose(found, z, atol=1e-3)


def test_tv_prox_matches_scikit_image():
    noisy = scene(24, 2) + 0.1 * torch.randn(2, 24, 24)
    clean = Tv(steps=1500).denoiser(noisy, 0.1, Basis(), None)(noisy, noisy)
    expected = denoise_tv_chambolle(noisy.numpy(), 0.1, eps=0, max_num_iter=1500, channel_axis=0)
    np.testing.assert_allclose(clean, expected, atol=1e-3)


@pytest.mark.parametrize("moved_mask", [False, True])
def test_gradients_through_the_inner_loop_match_finite_differences(moved_mask):
    x = scene(12, 4).double() + 0.1 * torch.rand(4, 12, 12)
    operator, fixed = camera(x.shape, step=1.5), Subspace(3).basis(x)
    y, error_mask = operator.forward(x), torch.rand_like(x)

    def solved(y, mask, weights, synthesis, start):
        basis, moved = Basis(synthesis, fixed.analysis), operator.with_mask(mask)
        error = operator.with_mask(error_mask) if moved_mask else None
        data = BandedDataStep(Shot(y, moved, basis, weights, 0.05, error, free_dark=True))
        denoise = Tiles((4, 6), colours=2).denoiser(start, 0.05, basis, torch.Generator())
        return inner_loop(data, denoise, Admm(start, 0 * start, 0.05, 1.5), 3).u

    mask, weights = torch.rand(1, 12, 12).double(), 0.5 + torch.rand_like(y)
    inputs = y, mask, weights, fixed.synthesis, fixed.to_coefficients(x).contiguous()
    assert torch.autograd.gradcheck(
        solved, [t.clone().requires_grad_() for t in inputs], fast_mode=True
    )


def test_the_inner_loop_changes_none_of_its_arguments():
    x = scene(16, 4)
    operator, parts = camera(x.shape), torch.rand(3, *x.shape)
    y, before = operator.forward(x), parts.clone()
    data = BandedDataStep(Shot(y, operator, Basis(), torch.ones_like(y), 0.1, free_dark=True))

    def solved():
        denoise = Tiles().denoiser(x, 0.05, Basis(), torch.Generator())
        return inner_loop(data, denoise, Admm(*parts[:2], 0.05), 3, Coupling(parts[2], 0.05), 3)

    assert torch.equal(solved().mean, solved().mean)
    assert torch.equal(parts, before)


@pytest.mark.parametrize("size", [(5, 7), (33, 20)])
def test_tiles_keep_a_flat_scene_and_their_inputs(size):
    flat = torch.rand(6, 1, 1).expand(6, *size).permute(1, 2, 0).contiguous().permute(2, 0, 1)
    before = flat.clone()
    torch.testing.assert_close(
        Tiles().denoiser(flat, 0.1, Basis(), torch.Generator())(flat, flat), before
    )
    assert torch.equal(flat, before)


def test_tiles_remove_noise():
    basis = Subspace().basis(scene(64))
    clean = basis.to_coefficients(scene(64))
    noisy = clean + 0.05 * torch.randn_like(clean)
    result = Tiles().denoiser(clean, 0.05, basis, torch.Generator())(noisy, clean)
    assert (result - clean).norm() < 0.4 * (noisy - clean).norm()
