"""A series as a whole."""

import numpy as np
import pytest
from scipy import ndimage

from riciannet import analyse, denoise
from riciannet.methods import joint
from riciannet.physics.simulation import add_noise
from riciannet.runtime.model_file import Tiling

SIGMA = 8.0


@pytest.fixture(scope="module")
def clean(head):
    """Sixteen echoes, whose rate of decay varies from place to place."""
    volume = head.clean[..., 6:14]
    rate = np.exp(3 * ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(volume.shape), 2))
    return (volume[..., None] * np.exp(-0.06 * rate[..., None] * np.arange(16))).astype("f4")


@pytest.fixture(scope="module")
def noisy(clean):
    return add_noise(clean, SIGMA)


@pytest.fixture(scope="module")
def usual(noisy):
    return denoise(noisy)


def error(image, clean):
    return np.sqrt(np.mean((image - clean)[clean[..., 0] > 10] ** 2)) / SIGMA


@pytest.mark.parametrize("method", ["default", "fast"])
@pytest.mark.parametrize("region", [np.s_[...], np.s_[:, :, 4:5], np.s_[..., :2]], ids=["whole", "slice", "pair"])
def test_together_beats_separately(clean, noisy, method, region):
    together, alone = (denoise(noisy[region], method=method, separately=flag) for flag in (False, True))
    assert error(together, clean[region]) < (0.97 if together.shape[-1] == 2 else 0.8) * error(alone, clean[region])


def test_unrelated_volumes_are_no_worse_together(head):
    clean = np.stack([head.clean[..., 6:14], head.clean[::-1, ::-1, :8], np.roll(head.clean[..., 12:], 25, 1)], -1)
    together, alone = (denoise(add_noise(clean, SIGMA), separately=flag) - clean for flag in (False, True))
    assert np.linalg.norm(together) < 1.03 * np.linalg.norm(alone)


def test_one_level_is_found_but_an_averaged_volume_keeps_its_own(clean, noisy):
    series = np.concatenate([add_noise(clean[..., :1], SIGMA / 2, seed=1), noisy], -1)
    first, *others = (noise.sigma for noise in analyse(series, method=None).noise)
    assert first == pytest.approx(SIGMA / 2, rel=0.2) and others == pytest.approx([SIGMA] * 16, rel=0.06)


def test_what_one_volume_shows_is_neither_lost_nor_copied(noisy, usual):
    spot, changed = np.s_[40:43, 30:33, 3:6], noisy.copy()
    changed[*spot, 7] += 4 * SIGMA
    kept = (denoise(changed) - usual)[spot].mean((0, 1, 2)) / (4 * SIGMA)
    assert kept[7] > 0.7 and np.abs(np.delete(kept, 7)).max() < 0.2


def test_a_voxels_own_fluctuations_are_kept(head):
    series, rng = add_noise(np.repeat(head.clean[24:, 16:48, 8:12, None], 80, -1), SIGMA), np.random.default_rng(1)
    vessels = np.s_[8::8, 4::8, 1]
    pulses = rng.normal(0, 2 * SIGMA, series[vessels].shape).astype(np.float32)
    pulsing = series.copy()
    pulsing[vessels] += pulses
    kept = (denoise(pulsing.clip(0), method="fast") - denoise(series, method="fast"))[vessels]
    assert np.sum(kept * pulses) > 0.45 * np.sum(pulses**2)


def test_threads_do_not_change_the_result_and_progress_moves_evenly(noisy, usual):
    shares = []
    assert np.array_equal(analyse(noisy, threads=1, progress=shares.append).image, usual)
    assert sum(shares) == pytest.approx(1) and max(shares) < 0.15


def test_tiles_and_groups_of_volumes_cost_little(clean, noisy, usual, monkeypatch):
    monkeypatch.setattr(joint, "_TILING", Tiling(8, 12_000))
    monkeypatch.setattr(joint, "_MOST_VOLUMES", 8)
    assert error(denoise(noisy), clean) < 1.35 * error(usual, clean)


def test_the_phase_brings_weak_signal_back(clean):
    rng, weak = np.random.default_rng(0), clean / 12
    phase = np.linspace(0, 9, len(clean))[:, None, None, None] + 0.2 * np.arange(16)
    signal = weak * np.exp(1j * phase) + SIGMA * (rng.standard_normal((*clean.shape, 2)) @ [1, 1j])
    result, tissue = analyse(signal.astype("c8")), weak > SIGMA / 2
    assert np.std((result.image - weak)[tissue]) < 0.9 * np.std((denoise(np.abs(signal)) - weak)[tissue])
    assert np.cos(result.phase - phase)[tissue].mean() > 0.95
