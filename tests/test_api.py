import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from scipy.ndimage import binary_erosion

from riciannet import InputError, analyse, denoise, estimate_noise
from riciannet.physics.noise import expected_magnitude
from riciannet.physics.phantom import head_phantom
from riciannet.physics.simulation import add_noise, central_gain


@pytest.fixture(scope="module")
def usual(head):
    return denoise(head.noisy)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_units_do_not_matter(head, usual, scale):
    """Any change in the input's last bit redraws the errors of 8-bit rounding, but no more than that."""
    change = (denoise(head.noisy * scale) / scale - usual) / head.sigma
    assert abs(change.mean()) < 0.001 and change.std() < 0.02 and np.abs(change).max() < 0.25
    assert np.array_equal(denoise(head.noisy * 2.0**40), usual * 2.0**40)


def test_memory_order_and_complex_values_do_not_matter(head, usual):
    assert np.array_equal(denoise(np.asfortranarray(head.noisy)), usual)
    assert np.array_equal(denoise(head.noisy * 1j), usual)


def test_storage_order_does_not_matter_to_a_nibabel_image(head):
    image = nib.Nifti1Image(head.noisy, head.affine)
    turn = np.array([[2, -1], [0, 1], [1, -1]])
    mask = nib.Nifti1Image(head.tissue.astype("u1"), head.affine)
    first, second = denoise(image, mask=mask), denoise(image.as_reoriented(turn), mask=mask)
    assert type(first) is nib.Nifti1Image and np.array_equal(first.affine, head.affine)
    assert np.array_equal(first.as_reoriented(turn).get_fdata(), second.get_fdata())


@pytest.mark.parametrize("fill", [0, np.nan, -np.inf])
def test_missing_data_comes_back_and_harms_no_neighbour(head, usual, fill):
    output = denoise(np.where(head.tissue, head.noisy, fill))
    np.testing.assert_array_equal(output[~head.tissue], fill)
    inner = binary_erosion(head.tissue)
    assert head.error(output, inner) < 1.05 * head.error(usual, inner)


def test_what_lies_outside_the_mask_has_no_effect(head):
    outputs = [denoise(np.where(head.tissue, head.noisy, fill), mask=head.tissue) for fill in (7, -1e30)]
    assert np.array_equal(outputs[0][head.tissue], outputs[1][head.tissue])
    assert (outputs[0][~head.tissue] == 7).all()


@pytest.mark.parametrize("value", [1e4, 1e7, 3e38])
def test_one_hot_voxel_stays_and_harms_no_other(head, usual, value):
    image, others = head.noisy.copy(), head.tissue.copy()
    image[40, 30, 10], others[40, 30, 10] = value, False
    output = denoise(image)
    assert output[40, 30, 10] == pytest.approx(value, rel=0.02)
    assert head.error(output, others) < 1.1 * head.error(usual, others)


@pytest.mark.parametrize("contrast, kept", [(6, 0.5), (-6, 0.5), (8, 0.85), (-8, 0.85)])
def test_a_lone_voxel_that_noise_cannot_explain_is_kept(contrast, kept):
    clean, lesions = np.full((48, 48, 48), 20, "f4"), np.s_[7::15, 7::15, 7::15]
    clean[lesions] += contrast
    assert kept < (denoise(add_noise(clean, 1))[lesions].mean() - 20) / contrast < 1.1


def test_zeros_in_rounded_air_are_data_but_a_zero_frame_is_not(head):
    image = np.round(head.noisy / head.sigma)
    image[:, :6] = 0
    scattered = image == 0
    scattered[:, :8] = False
    output = denoise(image, keep_bias=True)
    assert scattered.sum() > 200 and output[scattered].mean() > 1
    assert not output[:, :6].any()


@pytest.mark.parametrize("coils", [1, 8])
def test_the_floor_is_removed_or_kept(head, coils):
    noisy = add_noise(head.clean, head.sigma, coils=coils)
    dark = head.tissue & (head.clean < 60)
    assert abs((denoise(noisy) - head.clean)[dark].mean()) < 0.25 * head.sigma
    floor = expected_magnitude(head.clean, head.sigma, coils)
    assert abs((denoise(noisy, keep_bias=True) - floor)[dark].mean()) < 0.15 * head.sigma


def test_level_correlation_and_floor_are_found(head):
    (noise,) = analyse(add_noise(head.clean, 8, coils=4, band=(1, 0.5, 1)), method=None).noise
    assert noise.sigma == pytest.approx(8, rel=0.06) and noise.coils == pytest.approx(4, rel=0.15)
    assert noise.correlation == pytest.approx((0, 0.64, 0), abs=0.06)


@pytest.mark.parametrize("snr", [3, 5, 7, 10])
def test_even_tissue_is_not_taken_for_the_floor_of_many_coils(snr):
    result = analyse(add_noise(np.full((40, 40, 24), snr), 1))
    assert result.noise[0].coils == 1 and result.image.mean() == pytest.approx(snr, rel=0.02)


def test_varying_noise_is_mapped():
    clean = head_phantom((128, 128, 16))
    sigma = 5 * central_gain(clean.shape, 2.5)
    found, true = estimate_noise(add_noise(clean, sigma))[clean > 10], sigma[clean > 10]
    assert np.median(np.abs(found / true - 1)) < 0.1 and np.corrcoef(found, true)[0, 1] > 0.95


def test_quiet_air_does_not_hide_the_noise_in_tissue(head):
    noisy = add_noise(head.clean, 3 * np.where(head.clean > 0, 1, 0.03))
    assert np.median(estimate_noise(noisy)[head.tissue]) == pytest.approx(3, rel=0.15)


def test_a_given_level_is_used(head, usual):
    masked = denoise(head.noisy, sigma=head.sigma * head.tissue)
    assert head.error(masked) < 1.05 * head.error(usual)
    assert np.array_equal(masked[~head.tissue], head.noisy[~head.tissue])
    assert head.error(denoise(head.noisy, sigma=head.sigma / 5)) > 0.8
    assert np.array_equal(denoise(head.noisy, sigma=0), head.noisy)


def test_no_voxel_moves_by_more_than_six_sigma_however_odd_the_input(head):
    sigma = 10 ** np.random.default_rng(0).uniform(-3, 2, head.noisy.shape)
    assert (np.abs(denoise(head.noisy, sigma=sigma, keep_bias=True) - head.noisy) < 6.1 * sigma).all()


def test_separate_volumes_are_independent_and_progress_adds_up(head, usual):
    shares = []
    series = np.stack([head.noisy, np.zeros_like(usual), head.noisy / 4], -1)
    result = analyse(series, sigma_map=True, separately=True, progress=shares.append)
    assert np.array_equal(result.image, np.stack([usual, 0 * usual, usual / 4], -1))
    assert np.array_equal(result.sigma[..., 0], 4 * result.sigma[..., 2]) and not result.sigma[..., 1].any()
    assert sum(shares) == pytest.approx(1)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"sigma": -1}, "sigma"),
        ({"sigma": np.nan}, "sigma"),
        ({"sigma": np.ones((3, 3))}, "sigma: its shape"),
        ({"sigma": np.full((56, 64, 20), np.nan)}, "sigma"),
        ({"mask": np.ones((56, 64))}, "mask: its shape"),
        ({"mask": np.zeros((56, 64, 20))}, "empty"),
        ({"mask": np.arange(56 * 64 * 20).reshape(56, 64, 20) % 97 == 0}, "too few voxels"),
        ({"voxel_size": (1, 0, 1)}, "voxel_size"),
        ({"voxel_size": (1, 1)}, "voxel_size"),
        ({"method": "best ever"}, "method"),
        ({"threads": 0}, "threads"),
        ({"device": "abacus"}, "device"),
    ],
)
def test_bad_options_name_the_cause(head, options, cause):
    with pytest.raises(InputError, match=cause):
        denoise(head.noisy, **options)


@pytest.mark.parametrize(
    "image, cause",
    [
        (np.ones(100), "axes"),
        (np.ones((9, 9, 9, 2, 2)), "axes"),
        (np.ones((0, 9)), "no voxels"),
        (np.ones((100, 3)), "too small"),
        (np.full((9, 9), "a"), "numbers"),
        (np.full((9, 9), 1e300), "too large"),
        (np.broadcast_to(np.uint8(1), (2**11,) * 3), "limit"),
        (np.ma.masked_equal(np.eye(9), 0), "masked array"),
        ("scan.nii", "nibabel.load"),
    ],
)
def test_bad_images_name_the_cause(image, cause):
    with pytest.raises(InputError, match=cause):
        denoise(image)


def test_denoising_needs_no_torch():
    code = (
        "import sys, numpy, riciannet; riciannet.denoise(numpy.eye(20) + 1, sigma=1); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
