from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riciannet import denoise
from riciannet.methods import load_method
from riciannet.runtime import tiles
from riciannet.runtime.model_file import Tiling
from riciannet.runtime.workers import Workers

SMALL = Tiling(overlap=8, voxels=30_000)


@given(st.tuples(*[st.integers(1, 45)] * 3))
def test_tiles_add_up_to_the_whole(half_shape):
    image = np.random.default_rng(0).random([2 * size for size in half_shape], np.float32)

    def work(region):
        assert all(span.start % 2 == span.stop % 2 == 0 for span in region)
        return image[None, *region].copy()

    tiles.run_in_tiles(work, image >= 0, [joined := np.zeros_like(image)], SMALL, Workers(2))
    np.testing.assert_allclose(joined, image, atol=1e-6)


def test_empty_tiles_are_skipped():
    valid = np.zeros((90, 90, 90), bool)
    valid[0, 0, 0] = True
    work = mock.Mock(side_effect=lambda region: valid[None, *region].astype(np.float32))
    tiles.run_in_tiles(work, valid, [np.zeros(valid.shape)], SMALL, Workers())
    assert work.call_count == 1


@pytest.mark.parametrize("method", ["default", "fast"])
def test_tiles_leave_no_seams(head, monkeypatch, method):
    whole = denoise(head.noisy, method=method)
    loaded = load_method(method)
    monkeypatch.setattr(loaded, "_tiling", replace(loaded._tiling, voxels=30_000))
    tiled = denoise(head.noisy, method=method, threads=2)
    change = (tiled - whole) / head.sigma
    for plane in ((1, 2), (0, 2)):  # a seam would stand out along one
        assert np.abs(change.mean(plane)).max() < 0.01 and change.std(plane).max() < 0.04
        before, after = (np.square(image - head.clean).mean(plane) for image in (whole, tiled))
        assert (after - before).max() < 0.05 * before.mean()
    assert 0 < np.abs(change).max() < 0.35
    assert np.array_equal(tiled, denoise(head.noisy, method=method, threads=1))


@pytest.mark.parametrize("shape, count", [((1, 217, 181), 2), ((1, 64, 64), 1), ((36, 64, 64), 1), ((1, 8, 999), 1)])
def test_a_large_slice_is_shared_and_a_small_image_is_not(shape, count):
    assert len(tiles.tile_regions(np.ones(shape, bool), tiles.shareable(Tiling(8, 520_000), shape))) == count
