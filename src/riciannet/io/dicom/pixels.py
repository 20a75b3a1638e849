"""A file's stored values."""

from importlib.util import find_spec

import numpy as np
from pydicom.dataset import Dataset
from pydicom.pixels import apply_color_lut, pixel_array

from riciannet.errors import InputError, describe
from riciannet.io.files import INSTALL_FORMATS
from riciannet.scan import as_grey


def decode(dataset: Dataset) -> np.ndarray:
    """(frames, rows, columns)"""
    syntax = dataset.file_meta.TransferSyntaxUID
    unread = dataset.get_item("PixelData", keep_deferred=True)
    try:
        stored = pixel_array(dataset)
    except (RuntimeError, ValueError, NotImplementedError) as error:
        if syntax.is_compressed and not find_spec("gdcm"):
            raise InputError(f"{syntax.name} needs the package python-gdcm: {INSTALL_FORMATS}") from error
        raise InputError(f"its pixel data cannot be decoded: {describe(error)[:200]}") from error
    finally:
        dataset["PixelData"] = unread  # or a long series would stay in memory twice
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        as_grey(apply_color_lut(stored, dataset))
    elif dataset.SamplesPerPixel > 1:
        stored = as_grey(stored)
    return stored.reshape(-1, dataset.Rows, dataset.Columns)
