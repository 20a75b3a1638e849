import numpy as np
import pytest
import torch
from scipy import ndimage

from riciannet.networks.non_local import NonLocalStage, sum_alike


def volume(array):
    return torch.tensor(array, dtype=torch.float32)[None, None]


@pytest.mark.parametrize("shape", [(9, 10, 17), (2, 3, 12), (1, 1, 1)])
def test_an_even_guide_sums_all_neighbours(shape):
    values = wanted = np.random.default_rng(0).random(shape)
    for step in (1, 2, 4):
        taps = np.arange(2 * step + 1) % step == 0
        for axis in range(3):
            wanted = ndimage.convolve1d(wanted, taps, axis, mode="constant")
    even = volume(np.full(shape, 7))
    for sums in sum_alike(volume(values), even, even, 3):
        np.testing.assert_allclose(sums[0, 0], wanted, rtol=1e-5)


def test_sums_leap_over_another_tissue_and_take_nothing_from_it():
    wall = np.zeros((4, 4, 9))
    wall[..., 4] = 1
    left = np.broadcast_to(np.arange(9) < 4, wall.shape)
    values = torch.cat([volume(wall), volume(left)], 1)
    for sums in sum_alike(values, volume(10 * wall), volume(np.ones(wall.shape)), 3):
        from_wall, from_left = sums[0].numpy()
        assert from_wall[wall == 0].max() < 1e-6 and from_left[..., 4].max() < 1e-6
        assert from_left[..., 5:8].min() >= 1


def test_the_untrained_stage_changes_nothing():
    image, estimate = torch.rand(2, 1, 1, 4, 6, 8, generator=torch.Generator().manual_seed(0))
    result = NonLocalStage(8, 2, 5, False)(image, estimate, torch.ones(1, 5, 2, 3, 4), image < 0.2, image + 0.1)
    assert torch.equal(result, estimate)
