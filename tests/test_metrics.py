import numpy as np
import pytest
import torch
from helpers import scene
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from unprism.metrics import sam, score
from unprism.report import pictures


@pytest.mark.parametrize("convention", ["float", "mst"])
def test_psnr_and_ssim_match_scikit_image(convention):
    truth = scene(300, 2)[:, :271]
    estimate = truth + 0.1 * torch.randn_like(truth)
    scores = score(estimate, truth, convention)
    pairs = np.stack([truth, estimate.clamp(0, 1)], 1).astype(float)
    pairs = np.rint(pairs * 255) / 255 if convention == "mst" else pairs
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    psnrs = [peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs]
    ssims = [structural_similarity(*pair, data_range=1, **window) for pair in pairs]
    assert scores.psnr_per_band == pytest.approx(psnrs)
    assert scores.ssim_per_band == pytest.approx(ssims)
    assert (scores.psnr, scores.ssim) == pytest.approx((np.mean(psnrs), np.mean(ssims)))


def test_sam_is_in_degrees_and_skips_black_pixels():
    truth = np.array([[[1.0, 0.0, 1.0]], [[0.0, 0.0, 1.0]]])
    estimate = np.array([[[1.0, 1.0, 3.0]], [[1.0, 0.0, 3.0]]])
    assert sam(estimate, truth) == pytest.approx(22.5, abs=1e-4)


def one_lit_band(glow=0.0):
    truth = np.full((28, 16, 16), glow, float)
    truth[9] = 0.5
    return truth


@pytest.mark.parametrize("glow", [0, 1e-4])
def test_black_bands_earn_a_black_estimate_nothing(glow):
    truth = one_lit_band(glow)
    scores = score(0 * truth, truth)
    assert scores.psnr == pytest.approx(-20 * np.log10(0.5), abs=0.01)
    assert scores.psnr_cube == pytest.approx(peak_signal_noise_ratio(truth, 0 * truth))
    assert scores.ssim < 0.01


def test_light_put_into_a_black_band_counts_as_error():
    truth = one_lit_band()
    estimate = truth.copy()
    estimate[20] = 0.1
    assert score(estimate, truth).psnr == pytest.approx(20)


def test_a_dim_band_still_counts_in_the_mean():
    truth = np.stack([np.full((16, 16), level) for level in (0.9, 0.02)])
    assert score(truth - [[[0.1]], [[0.001]]], truth).psnr == pytest.approx((20 + 60) / 2)


def test_pixels_without_a_truth_are_left_out():
    truth = scene(32, 3).numpy()
    estimate = truth + 0.05 * np.random.RandomState(0).randn(*truth.shape)
    expected = score(estimate[:, 7:], truth[:, 7:])
    truth[1, :7] = np.nan
    for name, value in vars(score(estimate, truth)).items():
        assert value == pytest.approx(getattr(expected, name))


@pytest.mark.filterwarnings("ignore")
def test_the_observer_matches_the_cie_table():
    import colour

    table = colour.MSDS_CMFS["CIE 1931 2 Degree Standard Observer"]
    np.testing.assert_allclose(pictures.observer(table.wavelengths).T, table.values, atol=0.03)


def test_srgb_colours():
    wavelengths = np.linspace(450, 650, 21)
    spectra = np.stack(
        [wavelengths > 600, abs(wavelengths - 535) < 25, wavelengths < 480, wavelengths > 0], 1
    )
    picture = np.asarray(pictures.srgb(spectra[:, None].astype(np.float32), wavelengths))[0]
    assert picture[:3].argmax(1).tolist() == [0, 1, 2]
    assert np.ptp(picture[3]) <= 1
