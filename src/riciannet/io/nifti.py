"""NIfTI-1 and NIfTI-2."""

import zlib
from pathlib import Path

import nibabel as nib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from riciannet.errors import InputError
from riciannet.io.nibabel_images import from_nibabel, to_nibabel
from riciannet.io.scan import Scan

SUFFIXES = (".nii", ".nii.gz")


def read(path: Path) -> Scan:
    try:
        image = nib.load(path, mmap=False)
        if not isinstance(image, nib.Nifti1Image):
            raise InputError(f"it holds a {type(image).__name__}, not a volume")
        return from_nibabel(image)
    except (ImageFileError, HeaderDataError, EOFError, OSError, zlib.error) as error:
        raise InputError(f"not a readable NIfTI file: {error}") from error


def write(scan: Scan, path: Path) -> None:
    kind = nib.Nifti2Image if isinstance(scan.header, nib.Nifti2Header) else nib.Nifti1Image
    to_nibabel(scan, kind).to_filename(path)
