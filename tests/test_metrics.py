import numpy as np
import pytest
import torch
from helpers import plain, scene
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import unprism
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


def test_scores_do_not_depend_on_units():
    truth = plain(scene(24))
    estimate = truth * 0.95
    expected = unprism.evaluate(estimate, truth)["psnr"]
    for ours, theirs in [(4000, 4000), (1, 65535)]:
        assert unprism.evaluate(estimate * ours, truth * theirs)["psnr"] == pytest.approx(
            expected, abs=1e-3
        )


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
