import numpy as np
import pytest

from riciannet.noise.description import Noise
from riciannet.noise.floor import is_lifted_rician, measure_coils
from riciannet.physics.simulation import add_noise
from riciannet.volume import Volume


@pytest.mark.parametrize("coils, baseline", [(1, 30), (1, 80), (4, 0), (16, 0)])
def test_a_baseline_is_told_from_coils_by_its_skew(head, coils, baseline):
    volume = Volume.prepare(add_noise(head.clean, 8, coils=coils).T + baseline, None, 1)
    noise = Noise(np.full((1, 1, 1), 8 / volume.peak), coils=max(coils, 4))
    assert is_lifted_rician(volume, noise) == bool(baseline)


@pytest.mark.parametrize("coils, guess", [(4, 3.3), (4, 6), (32, 26)])
def test_a_guess_of_the_coils_is_corrected_by_the_floor(head, coils, guess):
    volume = Volume.prepare(add_noise(np.pad(head.clean, [(24, 0), (0, 0), (0, 0)]), 4, coils=coils).T, None, 1)
    noise = Noise(np.full((1, 1, 1), 4 / volume.peak), coils=guess)
    assert measure_coils(volume, noise) == pytest.approx(coils, rel=0.02)


def test_dark_tissue_without_air_does_not_raise_the_floor():
    volume = Volume.prepare(add_noise(np.linspace(10, 200, 96) * np.ones((8, 48, 1)), 4, coils=4), None, 1)
    assert measure_coils(volume, Noise(np.full((1, 1, 1), 4 / volume.peak), coils=4)) == 4
