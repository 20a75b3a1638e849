"""A quick part of the sweep in benchmarks/no_harm.py."""

import importlib
import sys
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from riciannet.physics.phantom import head_phantom
from riciannet.training.images import load_images, scan_image


@pytest.fixture(scope="module")
def sweep():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        yield importlib.import_module("no_harm")
    for name in ("no_harm", "data", "measure", "publish"):  # they read the environment, which other tests set
        del sys.modules[name]


@pytest.fixture(scope="module", params=["phantom", "real scans"])
def images(request):
    if request.param == "phantom":
        return [scan_image("phantom", head_phantom((144, 160, 24)).T, (1, 1, 1))]
    scans = load_images(request.getfixturevalue("shared") / "data/validation")[0]
    return [scan for scan in scans if not scan.is_labels]


@settings(max_examples=60, phases=[Phase.generate])  # a smaller seed is no simpler
@given(seed=st.integers(0, 999))
def test_no_crop_mask_or_level_comes_back_worse(sweep, images, seed):
    if result := sweep.judge(sweep.draw(images, seed)):
        # The floor has lifted the input's mean, and a cautious σ may take only part of that out.
        assert not (result.is_noisier or result.is_further_off)
