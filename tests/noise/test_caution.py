import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from riciannet import InputError, analyse, denoise
from riciannet.noise.caution import cautious_levels
from riciannet.physics.simulation import add_noise
from riciannet.volume import Volume


def levels_of(image, level, doubt=0.0, scarcity=1.0):
    volume, cells = Volume.prepare(image[None], None, 1), np.ones((1, 4, 4))
    levels = cautious_levels(level / volume.peak * cells, doubt * cells, cells < 0, volume, scarcity, 1)
    return levels.mean() * volume.peak


def test_a_small_image_has_no_more_noise_than_finest_detail():
    anatomy = 200 + 100 * gaussian_filter(np.random.default_rng(0).standard_normal((32, 32)), 2)
    noisy = add_noise(anatomy, 3)
    assert levels_of(noisy, 12) == pytest.approx(3, rel=0.15)
    assert levels_of(noisy, 2) == pytest.approx(2)


def test_doubt_counts_the_more_the_scarcer_the_data():
    noisy = add_noise(np.full((80, 80), 100.0), 5)
    assert levels_of(noisy, 5, doubt=0.05, scarcity=3) == pytest.approx(5)
    assert 5 > levels_of(noisy, 5, 0.5, scarcity=1) > 1.5 * levels_of(noisy, 5, 0.5, scarcity=3) > 0


def test_scattered_voxels_need_sigma(head):
    mask = np.zeros(head.noisy.shape, bool)
    mask[::2, ::2, 4:8] = True
    with pytest.raises(InputError, match="give sigma"):
        denoise(head.noisy, mask=mask)
    assert analyse(head.noisy, sigma=head.sigma, mask=mask).noise[0].sigma == pytest.approx(head.sigma)
