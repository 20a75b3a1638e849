import numpy as np
import pytest

from riciannet import InputError, estimate_noise
from riciannet.physics.simulation import add_noise


def phase(head, turns):
    real, imaginary = np.random.default_rng(0).normal(0, head.sigma, (2, *head.clean.shape))
    ramp = np.exp(2j * np.pi * np.linspace(0, turns, head.clean.shape[0]))[:, None, None]
    return np.angle(head.clean * ramp + real + 1j * imaginary)


@pytest.mark.parametrize("turns, masked", [(0.1, False), (3, False), (3, True)])
@pytest.mark.parametrize("offset", [0, np.pi])
def test_phase_is_refused(head, turns, masked, offset):
    image = (phase(head, turns) + offset) * (head.tissue if masked else 1)
    with pytest.raises(InputError, match="not a magnitude image"):
        estimate_noise(np.round(image * 651))


def test_the_phase_volume_of_a_series_is_named(head):
    with pytest.raises(InputError, match="volume 1: not a magnitude"):
        estimate_noise(np.stack([head.noisy, phase(head, 2) + np.pi], -1))


def test_z_scores_are_refused(head):
    with pytest.raises(InputError, match="negative"):
        estimate_noise(head.noisy - head.noisy.mean())


def test_saturated_and_sharp_images_are_magnitudes(head):
    bars = np.indices((48, 48, 8))[0] // 3 % 2 * 255.0
    for image in (head.noisy.clip(0, 100), add_noise(bars, 4), add_noise(bars, 8).clip(0, 255).round(), bars):
        assert np.isfinite(estimate_noise(image)).all()


def test_a_bright_rim_beside_a_dark_one_is_no_wrap():
    rims = np.tile([200.0, 20, 60, 100, 140, 170], 8)[:, None, None] * np.ones((48, 8))
    assert np.isfinite(estimate_noise(add_noise(rims, 4))).all()
