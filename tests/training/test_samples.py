import numpy as np
import torch
from scipy import ndimage

from riciannet.training.rng import Rng
from riciannet.training.synthesis.anatomy import recast
from riciannet.training.synthesis.artefacts.signal import add_lesions


def test_some_lesions_are_a_single_voxel():
    spots = (add_lesions(torch.full((64, 64, 64), 0.5), 0.01, Rng(0)) - 0.5).numpy()
    sizes = np.bincount(ndimage.label(spots != 0)[0].ravel())[1:]
    assert 0.15 < np.mean(sizes == 1) < 0.5


def test_recasting_evens_out_tissues_and_keeps_their_borders():
    scan = torch.linspace(0, 1, 8000).view(20, 20, 20)
    results = torch.stack([recast(scan, Rng(seed)).flatten() for seed in range(20)])
    assert results.min() >= 0 and results.diff().abs().max() < 0.01
    assert 0.15 < (results.diff() == 0).float().mean() < 0.6
    assert (results.diff() < 0).any()  # a new contrast


def test_an_even_patch_can_be_recast():
    assert recast(torch.zeros(4, 4, 4), Rng(0)).eq(0).all()
