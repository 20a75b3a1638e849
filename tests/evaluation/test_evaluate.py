import csv

import numpy as np
import pytest
from scipy.ndimage import gaussian_laplace
from skimage import metrics

from riciannet.evaluation.metrics import hfen, psnr, ssim
from riciannet.physics.simulation import add_noise
from riciannet.physics.stabilisation import stabilise, unstabilise


def test_metrics_agree_with_other_libraries(head):
    noisy, clean = head.noisy[..., 9].astype(float), head.clean[..., 9].astype(float)
    assert psnr(noisy, clean, 255) == pytest.approx(metrics.peak_signal_noise_ratio(clean, noisy, data_range=255))
    _, theirs = metrics.structural_similarity(
        clean, noisy, data_range=255, gaussian_weights=True, use_sample_covariance=False, full=True
    )
    assert ssim(noisy, clean, 255) == pytest.approx(theirs.mean())
    error, truth = (np.linalg.norm(gaussian_laplace(image, 1.5, radius=7)) for image in (noisy - clean, clean))
    assert hfen(noisy, clean) == pytest.approx(error / truth)


@pytest.mark.parametrize("snr", [0.7, 2, 19.9, 21])
def test_stabilisation_is_inverted_without_bias(snr):
    assert unstabilise(stabilise(add_noise(np.full((900, 900), snr), 1)).mean()) == pytest.approx(snr, abs=0.008)


def test_evaluate_writes_a_table_and_pictures(command, refusal, head, tmp_path):
    options = head.save(tmp_path / "$a$.nii", head.clean), "-o", tmp_path / "out", "--methods", "unlm", "fast"
    printed = command("evaluate", *options, "--percent", 3, 9, "--slices", 8, 10, "--tissue", "--given-sigma").out
    with (tmp_path / "out/scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["percent"], row["method"]) for row in rows] == [
        (p, m) for p in "39" for m in ("noisy", "unlm", "fast")
    ]
    assert (
        float(rows[0]["psnr"]) == pytest.approx(-20 * np.log10(0.03), abs=0.2)
        and f"{float(rows[5]['psnr']):.2f}" in printed
    )
    assert float(rows[3]["psnr"]) < float(rows[4]["psnr"]) < float(rows[5]["psnr"])
    assert sorted(path.name for path in tmp_path.glob("out/*.png")) == ["$a$_3.png", "$a$_9.png"]
    assert "0 to 19" in refusal("evaluate", *options, "--slices", 8, 20, "--force")


def test_evaluate_takes_a_series_and_the_options_of_denoising(command, head, tmp_path):
    series = head.save(tmp_path / "a.nii", head.clean[..., 8:12, None] * np.linspace(1, 0.6, 6, dtype="f4"))

    def score(*options):
        arguments = series, "-o", tmp_path / "out", "--methods", "fast", "--given-sigma", "--force", *options
        return float(command("evaluate", *arguments).out.split()[-4])

    assert score() > score("--separately") > score("--separately", "--strength", 0.3)
    assert (tmp_path / "out/a_5.png").exists()


def test_evaluate_refuses_a_line_of_voxels(refusal, head, tmp_path):
    line = head.save(tmp_path / "line.nii", head.clean[:, 30, 10])
    assert "line.nii: its shape (56,) has no slices" in refusal("evaluate", line, "-o", tmp_path / "scores")
