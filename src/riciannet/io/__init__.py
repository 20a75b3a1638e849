"""Image files, each format to and from one type of scan."""

from pathlib import Path

from riciannet.errors import InputError, blame
from riciannet.io import nifti
from riciannet.io.scan import Scan


def check_format(path: Path) -> None:
    if not path.name.lower().endswith(nifti.SUFFIXES):
        raise InputError(f"{path}: the name must end in {' or '.join(nifti.SUFFIXES)}")


def read_scan(path: Path) -> Scan:
    path.stat()
    check_format(path)
    with blame(path):
        return nifti.read(path)


def write_scan(scan: Scan, path: Path) -> None:
    check_format(path)
    nifti.write(scan, path)
