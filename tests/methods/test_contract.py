"""What every method promises."""

import numpy as np
import pytest

from riciannet import denoise
from riciannet.methods import METHODS
from riciannet.physics.simulation import add_noise

pytestmark = pytest.mark.parametrize("method", METHODS)

REGIONS = np.s_[:, :, 9], np.s_[:, :, 9:10], np.s_[40:41], np.s_[:, :, 8:11], np.s_[21:, :37, :9]


@pytest.mark.parametrize("region", REGIONS, ids=str)
def test_any_shape_is_denoised_blind(head, method, region):
    noisy = head.noisy[region].copy()
    output = denoise(noisy, method=method)
    assert output.shape == noisy.shape and output.dtype == np.float32 and output.min() >= 0
    assert np.array_equal(noisy, head.noisy[region])
    assert np.sqrt(np.mean((output - head.clean[region])[head.tissue[region]] ** 2)) < 0.7 * head.sigma


def test_the_floor_of_air_is_removed_unless_it_is_to_be_kept(head, method):
    noisy, air = head.noisy[..., 9], head.clean[..., 9] == 0
    assert denoise(noisy, method=method)[air].mean() < 0.5 * head.sigma
    assert denoise(noisy, method=method, keep_bias=True)[air].mean() == pytest.approx(1.253 * head.sigma, rel=0.1)


@pytest.mark.parametrize("sigma", [0.05, 0.3, 1])
def test_a_nearly_clean_image_is_not_made_worse(head, method, sigma):
    clean = head.clean[..., 9]
    noisy = add_noise(clean, sigma)
    assert np.linalg.norm(denoise(noisy, sigma=sigma, method=method) - clean) < 1.02 * np.linalg.norm(noisy - clean)


@pytest.mark.parametrize("level", [0, 100, np.nan])
def test_a_constant_image_is_unchanged(method, level):
    np.testing.assert_array_equal(denoise(np.full((9, 9), level), method=method), level)
