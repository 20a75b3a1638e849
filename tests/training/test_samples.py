import numpy as np
import torch
from scipy import ndimage

from riciannet.training.images import load_images, pack_images, scan_image
from riciannet.training.recipe import Samples
from riciannet.training.rng import Rng
from riciannet.training.synthesis.anatomy import recast
from riciannet.training.synthesis.artefacts import list_artefacts
from riciannet.training.synthesis.artefacts.signal import add_lesions
from riciannet.training.synthesis.batches import Batches


def test_some_lesions_are_a_single_voxel():
    spots = (add_lesions(torch.full((64, 64, 64), 0.5), 0.01, Rng(0)) - 0.5).numpy()
    sizes = np.bincount(ndimage.label(spots != 0)[0].ravel())[1:]
    assert 0.15 < np.mean(sizes == 1) < 0.6


def test_recasting_evens_out_tissues_and_keeps_their_borders():
    scan = torch.linspace(0, 1, 8000).view(20, 20, 20)
    results = torch.stack([recast(scan, Rng(seed)).flatten() for seed in range(20)])
    assert results.min() >= 0 and results.diff().abs().max() < 0.01
    assert 0.15 < (results.diff() == 0).float().mean() < 0.6
    assert (results.diff() < 0).any()  # a new contrast


def test_an_even_patch_can_be_recast():
    assert recast(torch.zeros(4, 4, 4), Rng(0)).eq(0).all()


def test_batches_drawn_ahead_by_other_processes_are_the_same(head):
    images, settings = [scan_image("head", head.clean.T, (1, 1, 1))], Samples(reuse=2)
    here, ahead = (
        Batches(images, settings, [(1, (4, 16, 16))], list_artefacts(True, 0.2), (0, 0), "cpu") for _ in "ab"
    )
    ahead.processes = 1
    for step in (0, 1, 2, 9, 17):
        torch.testing.assert_close(ahead.at(step, 2), here.at(step, 2))


def test_packing_adds_far_less_noise_than_a_scan_has(head, tmp_path):
    image = scan_image("head", head.noisy.T, (1, 1, 1))
    pack_images([image], [], tmp_path / "data.npz")
    (again,), validation = load_images(tmp_path / "data.npz")
    assert not validation and again.own_noise > image.own_noise
    assert np.std(again.voxels - image.voxels) < 0.45 * image.own_noise * image.peak
