import numpy as np
import pytest
import torch
from scipy import stats

from riciannet import InputError
from riciannet.physics import noise
from riciannet.physics.simulation import add_noise, central_gain
from riciannet.physics.spectrum import measure_spectrum, neighbour_correlation


@pytest.mark.parametrize("coils", [1, 4])
@pytest.mark.parametrize("snr", [0.01, 2, 10])
def test_squared_magnitude_is_non_central_chi_squared(coils, snr):
    noisy = add_noise(np.full((30, 30, 10), 3.0 * snr), 3.0, coils=coils)
    assert stats.kstest((noisy.ravel() / 3) ** 2, stats.ncx2(2 * coils, snr**2).cdf).pvalue > 0.001


@pytest.mark.parametrize("coils", [1, 3, 32])
def test_expected_magnitude_is_the_mean_on_numpy_and_torch(coils):
    snr = np.array([0.01, 0.5, 1, 2, 5, 20, 60], np.float32)
    laws = [stats.ncx2(2 * coils, value**2) for value in snr]
    exact = [law.expect(np.sqrt, lb=law.ppf(1e-10), ub=law.isf(1e-10)) for law in laws]
    np.testing.assert_allclose(noise.expected_magnitude(2 * snr, 2, coils) / 2, exact, atol=2e-3)
    np.testing.assert_allclose(noise.expected_magnitude(torch.tensor(snr), 1, coils, torch), exact, atol=2e-3)


def test_zero_filling_keeps_the_level_and_correlates_only_its_axis():
    found = add_noise(np.full((64, 63, 32), 1000.0), 2.0, band=(1, 0.5, 1)) - 1000
    assert found.std() == pytest.approx(2, rel=0.02)
    np.testing.assert_allclose(neighbour_correlation(measure_spectrum(found)), [0, np.sinc(0.5), 0], atol=0.02)


def test_torch_correlates_as_numpy_does():
    white = np.random.default_rng(0).standard_normal((6, 9, 11), np.float32)
    gain = noise.separable([noise.band_gain(np.fft.fftfreq(size), 0.7, 0.5) for size in white.shape])
    np.testing.assert_allclose(
        noise.correlate(torch.tensor(white), gain, torch), noise.correlate(white, gain), atol=1e-5
    )


def test_varying_noise_follows_its_map_in_every_volume():
    sigma = central_gain((41, 41, 200), 3)
    found = add_noise(np.full((41, 41, 200, 2), 1000.0), sigma).std((2, 3))
    assert (found[20, 20], found[0, 0]) == pytest.approx((3, 1), rel=0.1)


def test_the_seed_decides_the_noise():
    first, again, other = (add_noise(np.ones((9, 9)), 1, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("options", [{"sigma": -1}, {"sigma": 1, "coils": 0}, {"sigma": 1, "band": (1, 2, 1)}])
def test_impossible_noise_is_refused(options):
    with pytest.raises(InputError, match=list(options)[-1]):
        add_noise(np.ones((9, 9)), **options)
