from dataclasses import replace

import numpy as np
import pytest

from riciannet.api import analyse
from riciannet.errors import InputError
from riciannet.evaluation.assessment import Assessment
from riciannet.evaluation.damage import DAMAGES, brightest_place
from riciannet.physics.simulation import add_noise
from riciannet.scan import Scan


def run(voxels, **options):
    scan = Scan(voxels)
    return scan, analyse(scan, sigma_map=True, **options), options


@pytest.fixture(scope="module")
def sound(head):
    return run(head.noisy)[:2]


@pytest.mark.parametrize(
    ("damage", "fault"),
    {
        "38% darker": "darker",
        "10% brighter": "brighter",
        "a false noise floor removed": "darker",
        "blank": "darker",
        "the input returned": "noise left",
        "blurred by a Gaussian of 1 pixel": "structure",
        "moved by a pixel": "structure",
        "8×8 pixels of one slice erased": "erased",
        "a spot of 3×3 pixels and 6σ lost": "erased",
    }.items(),
)
def test_damage_is_named(sound, damage, fault):
    assert Assessment(*sound, {}).faults == []
    assert fault in Assessment(*DAMAGES[damage](*sound), {}).faults


def test_an_erased_spot_is_marked_where_it_is_and_nowhere_else(sound):
    (verdict,) = Assessment(*DAMAGES["8×8 pixels of one slice erased"](*sound), {}).verdicts.values()
    (spot,) = verdict.places["erased"].spots
    x, y, z = brightest_place(sound[0])
    assert spot[0] == z and abs(spot[1] - y) <= 10 and abs(spot[2] - x) <= 10
    assert 1 <= verdict.marked[z].sum() == verdict.marked.sum() <= 4


def test_a_spot_too_dark_to_count_as_tissue_is_missed_too(head):
    clean = head.clean[..., 8:12] * 10
    clean[1:5, 1:5] = 8 * head.sigma
    scan, result, _ = run(add_noise(clean, head.sigma))
    assert "erased" not in Assessment(scan, result, {}).faults
    result.image.voxels[1:5, 1:5] = 0
    assert "erased" in Assessment(scan, result, {}).faults


def test_even_tissue_is_no_evidence_of_a_floor(head):
    """The floor put back would explain all of the darkening."""
    scan, result, _ = run(add_noise(np.full((40, 40, 8), 120, np.float32), head.sigma), keep_bias=True)
    result = replace(result, noise=[replace(result.noise[0], coils=1.0)])
    assessment = Assessment(*DAMAGES["a false noise floor removed"](scan, result), {})
    assert assessment.faults == ["darker"] and assessment.verdicts[0].brightness < 0.7


@pytest.mark.parametrize("factor", [0, 0.2, 0.5, 2, 8])
@pytest.mark.parametrize("region", [np.s_[..., 6:14], np.s_[..., 9]], ids=["volume", "slice"])
def test_a_wrong_sigma_does_not_excuse_itself(head, region, factor):
    assessment = Assessment(*run(head.noisy[region], sigma=factor * head.sigma, keep_bias=True))
    assert assessment.estimated and not assessment.confirmed
    assert factor > 0.2 or assessment.faults == ["noise left"]
    assert factor < 8 or set(assessment.faults) - {"noise left"}


def test_noise_left_in_a_part_is_found(sound, head):
    scan, result = sound
    voxels = np.concatenate([result.image.voxels[..., :12], head.noisy[..., 12:]], 2)
    (verdict,) = Assessment(scan, replace(result, image=Scan(voxels)), {}).verdicts.values()
    assert verdict.faults == ["noise left"] and verdict.places["noise left"].slices == (12, 19)


def test_an_output_that_is_not_finite_is_flagged(sound):
    voxels = sound[1].image.voxels.copy()
    voxels[brightest_place(sound[0])] = np.nan
    assert Assessment(sound[0], replace(sound[1], image=Scan(voxels)), {}).faults


@pytest.mark.parametrize("level", [0, 7, "noise"])
def test_a_blank_volume_of_a_series_is_flagged_alone(head, level):
    series = np.stack([head.noisy[..., 6:14]] * 2, -1)
    series[..., 1] = add_noise(0 * series[..., 1], head.sigma) if level == "noise" else level
    assert [verdict.faults for verdict in Assessment(*run(series)).verdicts.values()] == [[], ["blank"]]


@pytest.mark.parametrize("case", ["mask", "zero sigma", "missing", "kept floor", "8 coils", "smooth noise", "SNR 3"])
def test_sound_results_pass(head, case):
    clean, noisy = head.clean[..., 4:16], head.noisy[..., 4:16]
    half = np.zeros(clean.shape, np.float32)
    half[:, :30] = 1
    voxels, options = {
        "mask": (noisy, {"mask": half}),
        "zero sigma": (noisy, {"sigma": head.sigma * half}),
        "missing": (np.where(clean > 10, np.where(half, noisy, np.nan), 0), {}),
        "kept floor": (noisy, {"keep_bias": True}),
        "8 coils": (add_noise(clean, 8, coils=8), {}),
        "smooth noise": (add_noise(clean, head.sigma, band=(0.5, 0.5, 1)), {}),
        "SNR 3": (add_noise(clean, 45), {}),
    }[case]
    assert Assessment(*run(voxels, **options)).faults == []


@pytest.mark.parametrize("strength", [0, 0.2, 0.5, 0.8])
@pytest.mark.parametrize("noise_model", ["rician", "gaussian"])
def test_noise_that_the_user_asked_to_keep_is_no_fault(head, strength, noise_model):
    clean = head.clean[..., 6:14]
    signed = clean - 100 + np.random.default_rng(0).normal(0, head.sigma, clean.shape).astype(np.float32)
    voxels = signed if noise_model == "gaussian" else head.noisy[..., 6:14]
    assert Assessment(*run(voxels, strength=strength, noise_model=noise_model)).faults == []


def test_a_sigma_that_the_image_cannot_confirm_is_said_to_be_so(head):
    mask = np.zeros(head.noisy.shape, bool)
    mask[30:32, 30:32, 9] = True
    with pytest.raises(InputError, match="sigma"):
        run(head.noisy, mask=mask)
    assessment = Assessment(*run(head.noisy, mask=mask, sigma=head.sigma))
    assert not assessment.confirmed and list(assessment.verdicts) == [0]
    assert Assessment(*run(head.noisy[..., 6:14], sigma=head.sigma)).confirmed
