"""nibabel's images to and from scans."""

from typing import Any

import nibabel as nib
import numpy as np

from riciannet.io.scan import Scan, as_voxels, check_size


def from_nibabel(image: Any) -> Scan:
    check_size(image.shape)
    real = image.get_data_dtype().kind in "iuf"
    voxels = as_voxels(image.get_fdata(dtype=np.float32, caching="unchanged") if real else image.dataobj)
    zooms = [float(zoom) if 0 < zoom < np.inf else 1.0 for zoom in np.abs(image.header.get_zooms()[:3])]
    return Scan(voxels, (*zooms, 1.0, 1.0)[:3], image.affine, image.header)


def to_nibabel(scan: Scan, kind: Any) -> Any:
    """A float32 image of the class `kind`, with as much of the scan's header as that class can hold."""
    image = kind(scan.voxels, scan.affine, scan.header)
    image.set_data_dtype(np.float32)
    return image


def is_nibabel(image: object) -> bool:
    return isinstance(image, nib.spatialimages.SpatialImage)
