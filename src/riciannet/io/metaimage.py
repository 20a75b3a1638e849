"""ITK's MetaImage."""

import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from riciannet.errors import InputError
from riciannet.io import files, storage
from riciannet.io.entry import Entry
from riciannet.scan import LPS_TO_RAS, Scan, as_grey

_STANDARD_ERROR = threading.Lock()
_MOST_FILES = 2**16


def find(path: Path) -> list[Entry]:
    files.require("SimpleITK")
    # ITK does not tell which file holds the voxels. The header's last field does.
    with path.open("rb") as file:
        header, _, rest = file.read(2**20).partition(b"ElementDataFile")
    data = [path.parent / name for name in _data_names(os.fsdecode(rest.lstrip(b" =\t")))] if rest else []
    ratio = files.BEST_DEFLATE if b"compresseddata=t" in header.lower().replace(b" ", b"") else 1
    return [Entry("", (path, *data), lambda: _read(path, ratio * sum(file.stat().st_size for file in data or [path])))]


def write(scan: Scan, path: Path, dtype: str | None) -> None:
    itk = files.require("SimpleITK")
    voxels = storage.rounded(scan.volumes, dtype)
    grid, axes = LPS_TO_RAS @ scan.grid, voxels.ndim
    spacing, direction = np.linalg.norm(grid[:3, :3], axis=0), np.eye(axes)
    direction[:3, :3] = grid[:3, :3] / spacing
    image = itk.GetImageFromArray(voxels.T, isVector=False)
    image.SetSpacing([*spacing, scan.time_step or 1.0][:axes])
    image.SetOrigin([*grid[:3, 3], 0.0][:axes])
    image.SetDirection(direction.ravel())
    # ITK takes only a suffix in lower case.
    written = path.with_suffix(path.suffix.lower())
    try:
        with _complaints_as_errors():
            itk.WriteImage(image, str(written))
    except (InputError, RuntimeError) as error:
        raise OSError("ITK failed; the disk may be full") from error
    written.rename(path)
    if (data_path(path) if written.suffix == ".mhd" else path).stat().st_size < voxels.nbytes:
        raise OSError("the disk did not take the whole file")


def data_path(path: Path) -> Path:
    if "%" in path.name or path.name.startswith("LIST"):
        raise InputError(f"{path}: MetaImage would take that name for a pattern or a list: use another, or .mha")
    return path.with_suffix(".raw")


def _data_names(field: str) -> list[str]:
    """The field is LOCAL, one name, LIST with a name on each later line, or a pattern with its first, last and step."""
    value, *later = (line.strip() for line in field.splitlines() or [""])
    if value.upper() == "LOCAL":
        return []
    if value.startswith("LIST"):
        return list(filter(None, later))
    if "%" not in value:
        return [value]
    # ITK ends the whole process on some other patterns.
    if not (match := re.fullmatch(r"([^%]*%\d{0,2}[di][^%]*?) +(\d+) +(\d+) +([1-9]\d*)", value)):
        raise InputError(f"its ElementDataFile must be like 'slice%03d.raw 1 40 1' (first, last, step), not '{value}'")
    numbers = range(int(match[2]), int(match[3]) + 1, int(match[4]))
    return [match[1] % number for number in numbers[:_MOST_FILES]]


def _read(path: Path, available: int) -> Scan:
    itk = files.require("SimpleITK")
    with _complaints_as_errors():
        reader = itk.ImageFileReader()
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        voxel_bytes = itk.Image(1, 1, reader.GetPixelID()).GetSizeOfPixelComponent() * reader.GetNumberOfComponents()
        files.check_claim(reader.GetSize(), voxel_bytes, available)
        image = reader.Execute()
    array, axes = itk.GetArrayFromImage(image).T, image.GetDimension()
    if (channels := image.GetNumberOfComponentsPerPixel()) > 1 and array.ndim > axes:
        array = np.moveaxis(array, 0, -1)
        is_colour = channels in (3, 4) and array.dtype == np.uint8
        array = as_grey(array) if is_colour else array[:, :, None] if axes == 2 else array
    space, affine = min(axes, 3), np.eye(4)
    affine[:space, :space] = (np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing())[:space, :space]
    affine[:space, 3] = image.GetOrigin()[:space]
    return Scan.placed(array, LPS_TO_RAS @ affine, time_step=image.GetSpacing()[3] if axes > 3 else None)


@contextmanager
def _complaints_as_errors() -> Iterator[None]:
    """ITK's MetaIO reports damaged data only by printing to the process's standard error, and then goes on."""
    with _STANDARD_ERROR, tempfile.TemporaryFile() as capture:
        sys.stderr.flush()
        original = os.dup(2)
        os.dup2(capture.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
            capture.seek(0)
            complaints = capture.read().decode(errors="replace").splitlines()
            if own := [line for line in complaints if line.startswith(("Meta", "Uncompress"))]:
                raise InputError(f"it is damaged or truncated ({own[0]})")
