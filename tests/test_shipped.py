"""What each shipped model scores on the generated head. New weights need new figures."""

import pytest

from riciannet import denoise
from riciannet.evaluation.metrics import psnr
from riciannet.physics.phantom import head_phantom
from riciannet.physics.simulation import add_noise, central_gain

PEAK = 215


@pytest.fixture(scope="module")
def clean():
    return head_phantom((96, 112, 24))


def assert_scores(image, clean, pinned):
    assert psnr(image, clean, PEAK, clean > 10) == pytest.approx(pinned, abs=0.1)


@pytest.mark.parametrize(
    "method, sigma, pinned", [("default", 3, 42.02), ("default", 20, 31.12), ("fast", 3, 40.89), ("fast", 20, 29.54)]
)
def test_denoisers(clean, method, sigma, pinned):
    assert_scores(denoise(add_noise(clean, sigma), sigma=sigma, method=method), clean, pinned)


@pytest.mark.parametrize("method, pinned", [("default", 31.26), ("paper", 31.06)])
def test_single_slice(clean, method, pinned):
    assert_scores(denoise(add_noise(clean[..., 12], 12), sigma=12, method=method), clean[..., 12], pinned)


@pytest.mark.parametrize(
    "noise, unevenness, pinned",
    [({}, 1, 34.85), ({}, 3, 31.49), ({"coils": 8}, 1, 34.29), ({"band": (0.5, 0.7, 1)}, 1, 33.74)],
)
def test_estimator(clean, noise, unevenness, pinned):
    noisy = add_noise(clean, 8 * central_gain(clean.shape, unevenness), **noise)
    assert_scores(denoise(noisy, method="fast"), clean, pinned)
