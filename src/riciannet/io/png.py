"""PNG, in 8 or 16 bits. Its columns are a scan's first axis."""

import json
import math
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from riciannet.errors import InputError
from riciannet.io import files, pictures, storage
from riciannet.io.entry import Entry
from riciannet.scan import Scan, as_grey, as_voxels


def find(path: Path) -> list[Entry]:
    return [Entry("", (path,), lambda: _read(path))]


def check(scan: Scan) -> None:
    if math.prod(scan.voxels.shape[2:]) > 1:
        raise InputError(f"a PNG holds one slice, not an image of shape {scan.voxels.shape}: use TIFF or NIfTI")
    if not np.isfinite(scan.voxels).all():
        raise InputError("a PNG cannot hold NaN or infinities: use TIFF or NIfTI")


def write(scan: Scan, path: Path, dtype: str | None) -> None:
    """A picture keeps its grey levels. Other values are spread over 16 bits, and the file records how."""
    plane, notes = scan.volumes[..., 0].T, pictures.notes_of(scan)
    levels = pictures.as_levels(plane, scan.picture_type)
    if levels is None or levels.dtype != (dtype or levels.dtype):
        levels, slope, intercept = storage.scaled(plane, dtype or "uint16")
        notes |= {"slope": slope, "intercept": intercept}
    text = PngInfo()
    text.add_text(pictures.NOTES_KEY, json.dumps(notes))
    Image.fromarray(np.ascontiguousarray(levels)).save(path, "PNG", pnginfo=text)


def _read(path: Path) -> Scan:
    with PngImageFile(path) as picture:
        files.check_claim(picture.size, 1, 8 * files.BEST_DEFLATE * path.stat().st_size)
        if picture.n_frames > 1:
            raise InputError("it is an animation: save the frames as a TIFF stack")
        if picture.mode in ("RGB", "RGBA") and "16" in str(picture.tile[0].args):  # Pillow would drop 8 of the bits
            levels = files.require("imagecodecs").png_decode(path.read_bytes())
        else:
            levels = np.asarray(picture.convert("RGBA") if picture.mode == "P" else picture)
        notes = json.loads(picture.info.get(pictures.NOTES_KEY, "{}"))
    levels = (as_grey(levels) if levels.ndim == 3 else levels).T
    if "slope" in notes:
        return pictures.annotated(Scan(as_voxels(levels * notes["slope"] + notes["intercept"])), notes)
    return pictures.annotated(
        Scan(as_voxels(levels), picture_type=np.uint8 if levels.itemsize == 1 else np.uint16), notes
    )
