import io
import json
import zipfile

import numpy as np
import pytest

from riciannet import InputError, denoise
from riciannet.runtime.model_file import SHIPPED, ModelFile


def altered(path, changes):
    with zipfile.ZipFile(SHIPPED / "default.rnet") as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            if (content := changes.get(name, source.read(name))) is not None:
                target.writestr(name, content)
    return path


@pytest.mark.parametrize("name, network", [("default", "compact"), ("estimator", "estimator")])
def test_shipped_models_hold_their_recipe_and_credits_and_saw_no_test_data(name, network):
    model = ModelFile.load(SHIPPED / f"{name}.rnet", network)
    assert any("BrainWeb" in credit for credit in model.credits)
    for run in model.runs:
        assert run["recipe"]["network"] == network and "brainweb_subject04_labels" in run["images"]
        assert not {"brainweb_t1", "brainweb_subject54_labels", "head_t2", "lowfield_t1"} & set(run["images"])


def test_pickled_weights_are_refused(tmp_path):
    weights = io.BytesIO()
    np.savez(weights, trap=np.array([print], object))
    with pytest.raises(InputError, match="damaged"):
        ModelFile.load(altered(tmp_path / "m.rnet", {"weights.npz": weights.getvalue()}), "compact")


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"manifest.json": json.dumps({"format_version": 99})}, "newer riciannet"),
        ({"manifest.json": "[]"}, "damaged"),
        ({"default.onnx": "nonsense"}, "cannot be loaded"),
        ({"default.onnx": None}, "graph"),
    ],
)
def test_unusable_files_name_the_cause(head, tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        denoise(head.noisy, method=altered(tmp_path / "m.rnet", changes))


def test_the_estimator_is_no_method(head):
    with pytest.raises(InputError, match="estimator network"):
        denoise(head.noisy, method=SHIPPED / "estimator.rnet")
