"""The examples of the manual run as they are printed, on small generated files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import riciannet
from riciannet.physics.simulation import add_noise

PATHS = "README.md", "docs/usage.md", "docs/pipelines.md"
PAGES = {Path(path).stem: (Path(__file__).parents[2] / path).read_text("utf-8") for path in PATHS}
EXAMPLES = [
    pytest.param(language, re.sub(r"\Apip install \. .*", "", code), id=f"{page}-{number}")
    for page, text in PAGES.items()
    for number, (language, code) in enumerate(re.findall(r"(?s)```(\w+)\n(.*?)```", text), 1)
    if not re.search(r"pip install [^.]|\Amake ", code)  # those need a GPU or SLURM, or run these tests
]
ADVICE = sorted(set(re.findall(r"^\|.*?\| `(--.*?)` \|", PAGES["usage"], re.MULTILINE)))


@pytest.fixture
def files(head, tmp_path):
    clean = head.clean[..., 8:11]
    noisy, series = head.noisy[..., 8:11], add_noise(clean[..., None] * [1, 0.7, 0.4], head.sigma)
    signal = clean * np.exp(0.5j) + np.random.default_rng(0).normal(0, head.sigma, (*clean.shape, 2)) @ [1, 1j]
    images = {"dwi": series, "mag": np.abs(signal), "phase": np.angle(signal), "mask": 1.0 * (clean > 10)}
    images |= {f"echo{number + 1}": series[..., number] for number in range(3)}
    images |= dict.fromkeys(["scan", "t1", "t2", "raw/a/t1", "raw/b/t1"], noisy)
    images |= {f"study/sub-{label}/anat/sub-{label}_T1w": noisy for label in ("01", "02")}
    for name, voxels in images.items():
        head.save(tmp_path / f"{name}.nii.gz", voxels.astype(np.float32))
    (tmp_path / "study/dataset_description.json").write_text("{}")
    shutil.copy(Path(riciannet.__file__).with_name("weights") / "default.rnet", tmp_path / "my.rnet")


@pytest.mark.parametrize("language, code", EXAMPLES)
def test_an_example_runs(files, head, program, tmp_path, language, code):
    if "simulate clean.nii.gz" in code:  # the others write this file
        head.save(tmp_path / "clean.nii.gz", head.clean[..., 8:11])
    path = os.pathsep.join([str(Path(program("riciannet")).parent), os.environ["PATH"]])
    interpreter = {"sh": ["sh", "-e"], "python": [sys.executable]}[language]
    subprocess.run([*interpreter, "-c", code], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)


@pytest.mark.parametrize("options", ADVICE)
def test_the_options_for_each_kind_of_scan_are_taken(files, command, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    command("denoise", "mag.nii.gz", "-o", "clean.nii.gz", *options.split())
    assert (tmp_path / "clean.nii.gz").is_file()
