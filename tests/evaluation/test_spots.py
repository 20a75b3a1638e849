import pytest

from riciannet.evaluation.spots import contrast_kept
from riciannet.scan import Scan


@pytest.mark.parametrize("share", [0.25, 1])
def test_a_method_that_scales_the_image_keeps_that_share(head, monkeypatch, share):
    def scale(series, keep_bias, workers):
        ((volume, _, out),) = series
        out += share * volume.read(...)[0]

    monkeypatch.setattr("riciannet.api.load_method", lambda *_: scale)
    assert contrast_kept(Scan(head.noisy), "scale") == pytest.approx(share, abs=1e-3)
