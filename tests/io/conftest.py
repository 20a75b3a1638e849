import re
import subprocess

import nibabel as nib
import numpy as np
import pytest


@pytest.fixture
def dcm2niix(program, tmp_path_factory):
    """Convert a folder, and return the paths of its NIfTI files."""

    def convert(source):
        folder = tmp_path_factory.mktemp("dcm2niix")
        subprocess.run(
            [program("dcm2niix"), "-p", "n", "-f", "%s", "-o", folder, source], check=True, capture_output=True
        )
        return sorted(path for path in folder.glob("*.nii") if not path.stem.endswith("_ADC"))

    return convert


@pytest.fixture
def assert_same_image():
    """Equal values at equal places, in whatever order the axes are stored."""

    def check(scan, path, atol=0.0):
        ours, theirs = map(nib.as_closest_canonical, (nib.Nifti1Image(scan.voxels, scan.affine), nib.load(path)))
        np.testing.assert_allclose(ours.affine, theirs.affine, atol=0.01)
        np.testing.assert_allclose(ours.get_fdata(), theirs.get_fdata(), rtol=1e-5, atol=atol)

    return check


@pytest.fixture
def assert_same_series():
    """A NIfTI file and its companions against dcm2niix's, on the very same axes."""

    def check(ours, theirs, sign=1):
        images = nib.load(ours), nib.load(theirs)
        np.testing.assert_allclose(*(image.affine for image in images), atol=0.01)
        np.testing.assert_allclose(*(image.get_fdata() for image in images), rtol=1e-5)
        for suffix, factor in ((".bval", 1), (".bvec", sign)):
            np.testing.assert_allclose(
                np.loadtxt(ours.with_suffix(suffix)), factor * np.loadtxt(theirs.with_suffix(suffix)), atol=2e-3
            )

    return check


@pytest.fixture
def dicom_errors(program):
    def errors(paths):
        runs = (
            subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace")
            for path in paths
        )
        lines = {line for run in runs for line in run.stderr.splitlines() if line.startswith("Error")}
        # The standard lets a derived image keep these modules (PS3.3 C.8.13.4), though dciodvfy does not.
        return {line for line in lines if not re.search("present when.*<(MRPulseSequence|BulkMotionSync)", line)}

    return errors


@pytest.fixture
def mrtrix(program):
    """Run one of MRtrix3's commands, and return what it printed."""

    def run(line):
        name, *arguments = line.split()
        done = subprocess.run([program(name), *arguments, "-nthreads", "0"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
