from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import camera, scene, shoot
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import ndimage

from unprism.optics import Geometry, Noise, random_mask
from unprism.optics.bench import Bench, deblurred, variance_of
from unprism.optics.subspace import SubspaceOperator
from unprism.optics.warp import from_outside, warp
from unprism.priors.basis import Basis, Subspace
from unprism.solvers.data_step import BandedDataStep, IterativeDataStep, Shot


@st.composite
def operators(draw):
    shape = draw(st.tuples(st.integers(2, 6), st.integers(2, 7), st.integers(2, 21)))
    offsets = st.tuples(*[st.sampled_from([-2, 0, 0.25, 1, 3, 4.5, 11])] * shape[0])
    operator = camera(
        shape,
        system=draw(st.sampled_from(["cassi", "cassi", "dual", "video"])),
        step=draw(st.sampled_from([0.6, 1, 1.5, 2, 3])),
        direction=draw(st.sampled_from(["right", "left", "up", "down"])),
        offsets=draw(st.none() | offsets),
    )
    if operator.disperses and draw(st.booleans()):
        bench = Bench(
            stretch=draw(st.sampled_from([0, -0.6])),
            tilt=draw(st.sampled_from([0, 0, 0.4, -1.2])),
            between=draw(st.sampled_from([0, 1])),
            defocus_first=draw(st.sampled_from([0, 0, 0.5])),
        )
        length = operator.detector_shape[operator.axis] + draw(st.sampled_from([0, -1, 3]))
        operator = bench.dispersed(replace(operator, length=length))
    masks = draw(st.sampled_from([len(operator.mask), shape[0]]))
    return operator.with_mask(torch.rand(masks, *shape[1:], dtype=torch.float64))


@given(operators())
def test_adjointness(operator):
    x = torch.randn(operator.cube_shape, dtype=torch.float64, requires_grad=True)
    y = torch.randn(operator.detector_shape, dtype=torch.float64)
    product = (operator.forward(x) * y).sum()
    assert product.item() == pytest.approx((x * operator.adjoint(y)).sum().item())
    torch.testing.assert_close(torch.autograd.grad(product, x)[0], operator.adjoint(y))


@given(operators(), st.integers(1, 4))
def test_going_past_the_cube_gives_the_same_maps(operator, rank):
    operator = operator.with_mask(operator.mask[:1])
    assume(SubspaceOperator.suits(operator))
    basis = Basis(torch.randn(len(operator.offsets), rank, dtype=torch.float64))
    direct, y = SubspaceOperator(operator, basis.synthesis), torch.randn(operator.detector_shape)
    z = basis.gradient_to_coefficients(operator.adjoint(y.double()))
    torch.testing.assert_close(direct.adjoint(y.double()), z)
    torch.testing.assert_close(direct.forward(z), operator.forward(basis.to_cube(z)))


@given(operators())
def test_both_maps_have_gradients_for_their_argument_and_the_mask(operator):
    def both(x, y, mask):
        return operator.with_mask(mask).forward(x), operator.with_mask(mask).adjoint(y)

    shapes = operator.cube_shape, operator.detector_shape, operator.mask.shape
    inputs = [torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(both, inputs, fast_mode=True)


@given(operators(), st.sampled_from([None, 2, 6]), st.booleans(), st.booleans())
def test_data_step_matches_a_dense_solve(operator, rank, moved, free_dark):
    bands, *size = operator.cube_shape
    basis = Subspace(rank, learn=False).basis(operator.band_masks) if rank else Basis()
    centre = torch.randn(min(rank or bands, bands), *size, dtype=torch.float64)
    y, weights = torch.rand(2, *operator.detector_shape, dtype=torch.float64)
    weights[weights < 0.2] = 0
    units = torch.eye(centre.numel(), dtype=torch.float64).view(-1, *centre.shape)
    columns = [operator.forward(basis.to_cube(z)) for z in units]
    mask_error = operator.with_mask(torch.rand_like(operator.band_masks)) if moved else None
    if moved:
        shape = 1 if any(operator.offsets) else bands, *size
        errors = torch.eye(np.prod(shape), dtype=torch.float64).view(-1, *shape)
        columns += [mask_error.forward(d.expand(operator.cube_shape)) for d in errors]
    penalties = y.new_tensor([0.05] * len(columns) + [0.0] * free_dark)
    matrix = torch.stack(columns + [torch.ones_like(y)] * free_dark).flatten(1).T
    weighted = matrix.T * weights.flatten()
    target = weighted @ y.flatten()
    target[: len(units)] += 0.05 * centre.flatten()
    dense = torch.linalg.solve(weighted @ matrix + penalties.diag(), target)

    shot = Shot(y, operator, basis, weights, 0.05, mask_error, free_dark)
    step = IterativeDataStep([shot], 150, None) if operator.couples_lines else BandedDataStep(shot)
    found = step(centre)
    torch.testing.assert_close(found.z.flatten(), dense[: len(units)], atol=1e-4, rtol=1e-4)
    explained = operator.forward(basis.to_cube(found.z)) + found.dark
    explained += shot.mask_error(found.multiplier[0])
    torch.testing.assert_close(explained.flatten(), matrix @ dense, atol=1e-4, rtol=1e-4)


def test_several_shots_match_a_dense_solve_and_start_from_the_last_solution():
    first = camera((4, 3, 9))
    operators = [first.with_mask(torch.rand(1, 3, 9, dtype=torch.float64)) for _ in range(3)]
    ys, centre = torch.rand(3, 3, 15).double(), torch.randn(4, 3, 9).double()
    units = torch.eye(centre.numel()).double().view(-1, 4, 3, 9)
    matrix = torch.cat([torch.stack([h.forward(x).flatten() for x in units], 1) for h in operators])
    normal = matrix.T @ matrix + 0.3 * torch.eye(centre.numel())
    dense = torch.linalg.solve(normal, matrix.T @ ys.flatten() + 0.3 * centre.flatten())

    shots = [
        Shot(y, h, Basis(), torch.ones_like(y), 0.3) for y, h in zip(ys, operators, strict=True)
    ]
    step, found = IterativeDataStep(shots, 1, None), None
    for _ in range(80):
        found = step(centre, found)
    torch.testing.assert_close(found.z.flatten(), dense)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_bench_moves_and_blurs_light_as_scipy_does(transposed):
    x, mask = torch.rand(5, 12, 14).double(), torch.rand(1, 12, 14).double()
    expected = np.zeros((12, 38))
    for band in range(5):
        light = np.pad(x[band] * mask[0], ((0, 0), (8, 16)))
        right = 2.1 * band + 0.5 * band / 4 * (4 - band)
        expected += ndimage.shift(light, (-0.3 * band, right), order=1, mode="grid-constant")
    expected = ndimage.gaussian_filter(expected, 0.8, radius=2)[:, 8:30]

    nominal = camera(
        x.mT.shape if transposed else x.shape, direction="down" if transposed else "right"
    )
    bench = Bench(stretch=0.4, bow=0.5, tilt=-1.2, blur=variance_of(0.8))
    turn = (lambda picture: picture.mT) if transposed else (lambda picture: picture)
    y = turn(bench.dispersed(nominal.with_mask(turn(mask))).forward(turn(x)))
    np.testing.assert_allclose(y, expected, atol=1e-4)


def test_deblurring_gives_back_a_photographed_mask():
    mask = random_mask((1, 20, 24))
    photograph = torch.from_numpy(ndimage.gaussian_filter(mask.numpy(), (0, 0.6, 0.6)))
    assert (deblurred(photograph, 0.6) - mask).abs().max() < 0.05


def test_cassi_is_the_sheared_sum():
    x = torch.rand(5, 7, 9)
    operator = camera(x.shape, step=3)
    np.testing.assert_allclose(operator.forward(x), shoot(x, operator.mask[0], 3), rtol=1e-6)


@pytest.mark.parametrize(
    ("direction", "move"), [("right", (0, 4)), ("left", (0, -4)), ("down", (4, 0)), ("up", (-4, 0))]
)
def test_direction_is_where_later_bands_move(direction, move):
    operator = camera((3, 5, 5), direction=direction).with_mask(torch.ones(1, 5, 5))
    x = torch.zeros(3, 5, 5)
    x[0, 2, 2], x[2, 2, 2] = 1, 2
    y = operator.forward(x)
    assert tuple(((y == 2).nonzero() - (y == 1).nonzero())[0].tolist()) == move


def test_a_fractional_step_splits_a_band_between_pixels():
    operator = camera((2, 1, 1), step=1.25).with_mask(torch.ones(1, 1, 1))
    assert operator.forward(torch.tensor([1.0, 8.0]).view(2, 1, 1)).tolist() == [[1, 6, 2]]


def test_the_padding_of_a_shifted_mask_is_ignored():
    x, geometry = torch.rand(4, 6, 9), Geometry()
    mask, shifted = torch.rand(6, 9), torch.full((4, 6, 15), 0.7)
    for band in range(4):
        shifted[band, :, 2 * band : 2 * band + 9] = mask
    assert geometry.optics.cube_shape((6, 15), shifted, geometry) == x.shape
    y = geometry.optics.operator(x.shape, shifted, geometry).forward(x)
    np.testing.assert_allclose(y, shoot(x, mask), rtol=1e-6)


def test_dual_disperser_sees_the_mask_at_each_offset():
    x, mask, geometry = torch.rand(3, 4, 5), torch.rand(1, 4, 9), Geometry("dual")
    y = geometry.optics.operator(x.shape, mask, geometry).forward(x)
    torch.testing.assert_close(y, sum(x[c] * mask[0, :, 2 * c : 2 * c + 5] for c in range(3)))


@pytest.mark.parametrize("noise", [Noise(sigma=0.1), Noise(snr=30), Noise(bits=11)])
def test_noise_has_the_level_it_records(noise):
    y = camera((8, 96, 96)).forward(scene(96))
    noisy, sigma = noise.apply(y, 8, 1.0, seed=1)
    assert float((noisy - y).square().mean().sqrt()) == pytest.approx(sigma, rel=0.04)
    assert torch.equal(noisy, noise.apply(y, 8, 1.0, seed=1)[0])
    if noise.snr:
        assert 20 * np.log10(float(y.square().mean().sqrt()) / sigma) == pytest.approx(30)


@pytest.mark.parametrize(("softness", "order"), [(0, 3), (1, 1)])
@pytest.mark.parametrize("shift", [(2, -1), (0.5, -1.3)])
def test_warp_moves_the_mask_down_and_right(shift, softness, order):
    mask, pose = random_mask((1, 20, 24)), torch.tensor([*shift, 0, 0, softness, 0, 0.0])
    expected = ndimage.shift(
        mask[0], shift, order=order, mode="grid-constant", cval=float(mask.mean())
    )
    np.testing.assert_allclose(warp(mask, pose)[0], expected, atol=5e-3)
    inside = ndimage.shift(np.ones((20, 24)), shift, order=order, mode="grid-constant")
    np.testing.assert_allclose(from_outside(mask, pose)[0], np.abs(1 - inside), atol=5e-3)
