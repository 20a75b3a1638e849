"""nibabel's images to and from scans."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.fileholders import FileHolder
from nibabel.openers import ImageOpener

from riciannet.errors import InputError, describe
from riciannet.io import files, storage
from riciannet.scan import Scan, check_size, checked_sizes

_MILLIMETRES = {1: 1e3, 3: 1e-3}  # by NIfTI's code
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}


def is_nibabel(image: object) -> bool:
    return isinstance(image, nib.spatialimages.SpatialImage)


def from_nibabel(image: Any) -> Scan:
    check_size(image.shape)
    voxels = _values(image)
    header, zooms = image.header, image.header.get_zooms()
    if isinstance(image, nib.Minc1Image):
        return Scan.placed(np.moveaxis(voxels, _minc_time_axis(image), -1), image.affine)
    unit = _millimetres(header)
    affine = None if image.affine is None else np.diag([unit, unit, unit, 1]) @ image.affine
    scan = Scan.of(voxels, checked_sizes(np.multiply(zooms[:3], unit)), affine, header=header)
    return replace(scan, time_step=float(zooms[3]) * _seconds(header) or None) if len(zooms) > 3 else scan


def like_nibabel(scan: Scan, original: Any) -> Any:
    """The scan as an image of the same class and axis order as the one that it came from."""
    axis = _minc_time_axis(original) if isinstance(original, nib.Minc1Image) else -1
    image = type(original)(np.moveaxis(scan.voxels, -1, axis), original.affine, original.header)
    image.set_data_dtype(np.float32)
    return image


def save_nibabel(scan: Scan, kind: Any, paths: dict[str, Path], dtype: str | None) -> None:
    """Write an image of the class `kind`. nibabel gets open files: its own names would change a suffix's case."""
    if kind is nib.MGHImage:
        image = _to_nibabel(scan, kind, storage.rounded(scan.volumes, dtype))
    else:
        stored, slope, intercept = storage.scaled(scan.values, dtype)
        image = _to_nibabel(scan, kind, stored)
        if stored.dtype.kind in "iu":
            image.header.set_slope_inter(slope, intercept)
    with ExitStack() as stack:
        roles = kind.make_file_map()
        image.to_file_map({role: FileHolder(fileobj=stack.enter_context(files.created(paths[role]))) for role in roles})


def _values(image: Any) -> np.ndarray:
    """nibabel would hold a compressed or scaled series in memory up to three times."""
    proxy = image.dataobj
    if type(proxy) is ArrayProxy and proxy.order == "F" and proxy.dtype.kind in "iufc" and not image.in_memory:
        with ImageOpener(proxy.file_like) as file:
            file.seek(proxy.offset)
            return storage.read_values(file, proxy.shape, proxy.dtype, proxy.slope, proxy.inter)
    real = image.get_data_dtype().kind in "iuf"
    return image.get_fdata(dtype=np.float32, caching="unchanged") if real else np.asarray(proxy)


def _to_nibabel(scan: Scan, kind: Any, stored: np.ndarray) -> Any:
    """It keeps a header of its own family; others may hold personal details."""
    family = nib.Nifti1Header if issubclass(kind, nib.Nifti1Pair) else kind.header_class
    if isinstance(scan.header, family):
        unit = _millimetres(scan.header)
        try:
            image = kind(stored, np.diag([1 / unit] * 3 + [1]) @ scan.grid, scan.header)
        except nib.spatialimages.HeaderDataError as error:
            raise InputError(f"the scan's header is faulty: {describe(error)}") from error
        image.set_data_dtype(stored.dtype)
        return image
    image = kind(stored, scan.grid)
    if isinstance(image, nib.Nifti1Pair):
        image.set_qform(scan.grid, int(scan.affine is not None))
        image.set_sform(scan.grid, int(scan.affine is not None))
        image.header.set_xyzt_units("mm", "sec" if scan.time_step else "unknown")
    if scan.time_step and len(zooms := image.header.get_zooms()) > 3:
        image.header.set_zooms((*zooms[:3], scan.time_step / _seconds(image.header), *zooms[4:]))
    return image


def _minc_time_axis(image: Any) -> int:
    """MINC names its axes, and usually puts time first."""
    names = image.dataobj.minc_file._dim_names if hasattr(image.dataobj, "minc_file") else ["time"]
    return next((axis for axis, name in enumerate(names) if not name.endswith("space")), 0) if image.ndim > 3 else -1


def _millimetres(header: Any) -> float:
    return _MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0) if isinstance(header, nib.Nifti1Header) else 1.0


def _seconds(header: Any) -> float:
    """In the header's unit of time; zero where it states none."""
    if isinstance(header, nib.Nifti1Header):
        return _SECONDS.get(int(header["xyzt_units"]) & 56, 0.0)
    if isinstance(header, nib.brikhead.AFNIHeader):
        return {77001: 1e-3, 77002: 1.0}.get(header.info.get("TAXIS_NUMS", [0] * 3)[2], 0.0)
    if isinstance(header, nib.freesurfer.mghformat.MGHHeader):
        return 1e-3
    return float(isinstance(header, nib.parrec.PARRECHeader))
