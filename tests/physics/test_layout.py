import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from riciannet.physics.layout import CELL, block_indices, fill_missing


@given(st.tuples(*[st.integers(1, 13)] * 3), st.integers(0, 99))
def test_filling_keeps_data_and_ignores_what_was_missing(shape, seed):
    random = np.random.default_rng(seed)
    image, valid = random.random(shape, np.float32), random.random(shape) < 0.4
    filled = fill_missing(np.where(valid, image, np.float32("nan")), valid)
    assert np.array_equal(filled[valid], image[valid])
    np.testing.assert_allclose(fill_missing(torch.tensor(image), torch.tensor(valid), torch), filled, atol=1e-6)


def test_the_rim_of_a_mask_is_no_edge():
    valid = np.zeros((16, 16, 16), bool)
    valid[:8] = True
    np.testing.assert_allclose(fill_missing(np.float32(5) * valid, valid)[:12], 5)


@given(st.integers(1, 70))
def test_blocks_cover_an_axis_in_whole_cells(size):
    indices, real = block_indices(size)
    assert len(indices) % CELL == 0 and set(indices[real]) == set(range(size))
