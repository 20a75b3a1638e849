"""NumPy's and MATLAB's arrays, which have no geometry: the first three axes are space, and the fourth volumes."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from riciannet.errors import InputError
from riciannet.io import files, storage
from riciannet.io.entry import Entry
from riciannet.scan import Scan, check_size

_MATLAB_NUMBERS = ("double", "single", "int", "uint")
_SMALLEST_SIDE = 8  # smaller arrays beside an image are its affine or its settings


def find_npy(path: Path) -> list[Entry]:
    # Mapping the file checks the header against its size, and never unpickles.
    return [Entry("", (path,), lambda: Scan.of(np.lib.format.open_memmap(path, "r").copy("K")))]


def write_npy(scan: Scan, path: Path, dtype: str | None) -> None:
    stored = storage.rounded(scan.values, dtype)
    with path.open("wb") as file:
        np.save(file, stored)


def find_npz(path: Path) -> list[Entry]:
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            with archive.open(entry) as file:
                first = np.lib.format.read_magic(file) == (1, 0)
                read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
                shape, _, dtype = read(file)
            if dtype.kind in "iufc" and all(shape):
                files.check_claim(shape, dtype.itemsize, entry.file_size)
                shapes[entry.filename.removesuffix(".npy")] = shape

    def read_array(name: str) -> Any:
        with np.load(path) as arrays:
            return arrays[name]

    return _image_among(path, shapes, read_array)


def find_matlab(path: Path) -> list[Entry]:
    from scipy.io import loadmat, matlab, whosmat  # slow to import

    if matlab.matfile_version(str(path), appendmat=False)[0] == 2:
        return _find_matlab_hdf5(path)
    variables = whosmat(str(path), appendmat=False)
    shapes = {name: shape for name, shape, kind in variables if kind.startswith(_MATLAB_NUMBERS)}
    return _image_among(path, shapes, lambda name: loadmat(str(path), appendmat=False, variable_names=[name])[name])


def _find_matlab_hdf5(path: Path) -> list[Entry]:
    """Version 7.3, which stores the axes in reverse."""
    h5py = files.require("h5py")
    with h5py.File(path) as file:
        kinds = {name: bytes(item.attrs.get("MATLAB_class", b"")).decode() for name, item in file.items()}
        shapes = {name: getattr(file[name], "shape", ()) for name in kinds if kinds[name].startswith(_MATLAB_NUMBERS)}

    def read_array(name: str) -> Any:
        with h5py.File(path) as file:
            return file[name][()].T

    return _image_among(path, shapes, read_array)


def _image_among(path: Path, shapes: dict[str, tuple[int, ...]], read_array: Callable[[str], Any]) -> list[Entry]:
    names = [name for name, shape in shapes.items() if sum(size >= _SMALLEST_SIDE for size in shape) >= 2]
    if len(names) != 1:
        raise InputError(f"it must hold one numeric array of an image's size, but holds: {', '.join(names) or 'none'}")
    check_size(shapes[names[0]])
    return [Entry("", (path,), lambda: Scan.of(read_array(names[0])))]
