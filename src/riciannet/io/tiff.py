"""TIFF pictures and stacks, written as ImageJ hyperstacks. Their columns are a scan's first axis."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from riciannet.errors import InputError
from riciannet.io import files, pictures, storage
from riciannet.io.entry import Entry
from riciannet.scan import MILLIMETRES, SECONDS, Scan, as_grey, as_voxels, check_size, checked_sizes


def find(path: Path) -> list[Entry]:
    return [Entry("", (path,), lambda: _read(path))]


def write(scan: Scan, path: Path, dtype: str | None) -> None:
    """A picture keeps its grey levels; other values are written as float32."""
    stack = scan.volumes.T
    levels = storage.rounded(stack, dtype) if dtype else pictures.as_levels(stack, scan.picture_type)
    metadata = {
        "axes": "TZYX"[-stack.ndim :],
        "unit": "mm",
        "spacing": scan.voxel_size[2],
        "Properties": {pictures.NOTES_KEY: json.dumps(pictures.notes_of(scan))},
    }
    if scan.time_step:
        metadata["finterval"] = scan.time_step
    resolution = 1 / scan.voxel_size[0], 1 / scan.voxel_size[1]
    tifffile.imwrite(path, stack if levels is None else levels, imagej=True, resolution=resolution, metadata=metadata)


def _read(path: Path) -> Scan:
    with tifffile.TiffFile(path) as file:
        first, imagej = file.pages.first, file.imagej_metadata or {}
        levels, axes = _read_stack(file, path.stat().st_size)
        has_opacity = first.extrasamples and first.extrasamples[-1] != tifffile.EXTRASAMPLE.UNSPECIFIED
        if "S" in axes and (has_opacity or first.photometric != tifffile.PHOTOMETRIC.MINISBLACK):
            levels, axes = as_grey(np.moveaxis(levels, axes.index("S"), -1)), axes.replace("S", "")
        if first.photometric == tifffile.PHOTOMETRIC.PALETTE and not imagej:  # ImageJ's is only for display
            levels = (as_grey(np.asarray(first.colormap).T[levels]) >> 8).astype(np.uint8)
        elif first.photometric == tifffile.PHOTOMETRIC.MINISWHITE and not imagej:
            levels = 2**first.bitspersample - 1 - levels
        sizes, time_step = _ome_steps(file.ome_metadata) if file.is_ome else _imagej_steps(imagej, first.resolution)

    # Planes with no stated meaning are slices; time points and channels are volumes.
    slices = [name for name in axes if name == "Z"] or [name for name in axes[::-1] if name not in "XYTC"][:1]
    order = ["X", "Y", *slices]
    levels = levels.transpose([*map(axes.index, order), *(axis for axis, name in enumerate(axes) if name not in order)])
    voxels = as_voxels(levels[:, :, None] if not slices and levels.ndim > 2 else levels)
    kind = levels.dtype.type if levels.dtype.type in (np.uint8, np.uint16) else None
    scan = Scan(voxels, checked_sizes(sizes), time_step=time_step, picture_type=kind)
    return pictures.annotated(scan, json.loads(imagej.get("Properties", {}).get(pictures.NOTES_KEY, "{}")))


def _imagej_steps(metadata: dict[str, Any], resolution: tuple[float, float]) -> tuple[list[float], float | None]:
    """The voxel size, and the seconds between volumes."""
    unit = MILLIMETRES.get(metadata.get("unit", ""))
    sizes = [unit / resolution[0], unit / resolution[1], unit * metadata.get("spacing", 0)] if unit else []
    return sizes, metadata.get("finterval")


def _ome_steps(description: Any) -> tuple[list[float], float | None]:
    pixels = next(ElementTree.fromstring(description).iterfind(".//{*}Pixels")).attrib

    def step(key: str, units: dict[str, float], default: str) -> float:
        return float(pixels.get(key, 0)) * units.get(pixels.get(f"{key}Unit", default), 0)

    sizes = [step(f"PhysicalSize{axis}", MILLIMETRES, "µm") for axis in "XYZ"]
    return sizes, step("TimeIncrement", SECONDS, "s") or None


def _read_stack(file: Any, size: int) -> tuple[np.ndarray, str]:
    """tifffile reads what it can of a truncated stack, so its end is checked here."""
    series, first = file.series, file.pages.first
    if len({(part.shape, part.dtype) for part in series}) > 1:
        raise InputError("its pages differ in size or type")
    shape = (len(series), *series[0].shape)
    check_size(shape)
    if first.compression == tifffile.COMPRESSION.NONE:
        files.check_claim(shape, first.bitspersample // 8, size)
    elif not find_spec("imagecodecs"):
        raise InputError(f"a compressed TIFF needs the package imagecodecs: {files.INSTALL_FORMATS}")
    file.filehandle.seek(file.pages.next_page_offset)
    planes = np.prod(shape) // first.size
    if any(file.filehandle.read(file.tiff.offsetsize)) or planes < (file.imagej_metadata or {}).get("images", 1):
        raise InputError("the file is truncated")
    if len(series) == 1:
        return series[0].asarray(), series[0].axes
    return np.stack([part.asarray() for part in series]), "I" + series[0].axes
