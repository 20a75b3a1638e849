import os
import runpy
import shutil
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from hypothesis import settings

from riciannet.cli import main
from riciannet.physics.phantom import head_phantom
from riciannet.physics.simulation import add_noise

os.environ["NO_ET"] = os.environ["NIPYPE_NO_ET"] = "1"  # or nipype asks its server for a newer version
settings.register_profile("quick", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("quick")


class Head:
    """A small phantom with known noise."""

    sigma = 12.0

    def __init__(self):
        self.clean = head_phantom((96, 112, 20))[:56, 20:84]
        self.noisy = add_noise(self.clean, self.sigma)
        self.tissue = self.clean > 10
        self.affine = np.array([[-1.0, 0, 0, 30], [0, 1, 0, -20], [0, 0, 1, 5], [0, 0, 0, 1]])

    def error(self, image, where=None):
        """Root mean square error in units of σ: 1 for the noisy image."""
        return np.sqrt(np.mean((image - self.clean)[self.tissue if where is None else where] ** 2)) / self.sigma

    def save(self, path, voxels=None):
        path.parent.mkdir(parents=True, exist_ok=True)
        nib.Nifti1Image(self.noisy if voxels is None else voxels, self.affine).to_filename(path)
        return path


@pytest.fixture(scope="session")
def head():
    return Head()


@pytest.fixture
def scan(head, tmp_path):
    return head.save(tmp_path / "scan.nii.gz")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the folder of real scans beside the checkout")
    return folder


@pytest.fixture(scope="session")
def program():
    """The path of an installed program. Those that pip does not install may be absent, except in CI."""

    def find(name):
        path = shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
        return path

    return find


@pytest.fixture(scope="session")
def dicom_series():
    """The function with which the reader's tests make a DICOM series."""
    return runpy.run_path(str(Path(__file__).parent / "io/test_dicom.py"))["save_series"]


@pytest.fixture
def command(capsys):
    """Run `riciannet`, expect it to succeed, and return what it printed."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert code == 0, printed.err
        return printed

    return run


@pytest.fixture
def refusal(capsys):
    """Run `riciannet`, expect exit code 2 with one line, and return that line."""

    def run(*arguments):
        assert main([str(argument) for argument in arguments]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run
