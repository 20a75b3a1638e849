"""Every benchmark runs, on phantoms too small to measure anything."""

import importlib
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from riciannet.physics.phantom import head_phantom
from riciannet.physics.simulation import add_noise

FOLDER = Path(__file__).parents[2] / "benchmarks"
HELPERS = {"cases", "data", "measure", "peers", "publish", "series_cases", "series_peers"}
SCRIPTS = sorted({path.stem for path in FOLDER.glob("*.py")} - HELPERS)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, clean = tmp_path_factory.mktemp("data"), head_phantom((64, 72, 10))[:48, 12:60]
    images = {f"benchmark/brainweb_{name}": clean for name in ("t1", "t2", "pd")}
    images |= {f"validation/{name}_t2": add_noise(clean, 2) for name in ("head", "pelvis")}
    images["repeats/lowfield_t1"] = add_noise(np.stack([clean] * 3, -1), 10)
    for name, voxels in images.items():
        (folder / name).parent.mkdir(exist_ok=True)
        nib.Nifti1Image(voxels, np.eye(4)).to_filename(folder / f"{name}.nii.gz")
    return folder


@pytest.fixture(autouse=True)
def tiny(data, tmp_path, monkeypatch):
    monkeypatch.setenv("TINY", "1")
    monkeypatch.setenv("DATA", str(data))
    monkeypatch.delenv("PUBLISH", raising=False)
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.chdir(tmp_path)

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # more only wait for each other at this size

    # These peers are closed or hold NumPy back, so a blur stands in for them.
    def blur(image, *_, **__):
        return gaussian_filter(image, 0.7)

    def blur_as_ants(image, **_):
        return SimpleNamespace(numpy=lambda: blur(image))

    monkeypatch.setitem(sys.modules, "ants", SimpleNamespace(from_numpy=np.asarray, denoise_image=blur_as_ants))
    for name in ("bm3d", "bm4d"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(**{name: blur}))
    yield
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)  # Hypothesis refuses to draw floats otherwise


@pytest.mark.parametrize("command", [*SCRIPTS, "quality --peers t1-8-coils-4% t1-zero-filled-5%"])
def test_a_script_prints_figures(command, program, monkeypatch, capsys):
    name, *arguments = command.split()
    if name == "series":
        program("dwidenoise")
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert any(map(str.isdigit, printed)) and " nan " not in printed


def test_the_manifest_tells_a_right_file_from_a_changed_and_a_missing_one(data, tmp_path, monkeypatch):
    module = importlib.import_module("data")
    assert set(module.check(data).values()) == {"different", "missing"}
    checksum = module.checksum(data / "benchmark/brainweb_t1.nii.gz")
    (tmp_path / "data.toml").write_text(f'[[sets]]\nfiles."benchmark/brainweb_t1" = "{checksum}"')
    monkeypatch.setattr(module, "MANIFEST", tmp_path / "data.toml")
    assert module.check(data) == {"benchmark/brainweb_t1": "right"}
