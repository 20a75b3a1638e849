"""Arrays as compact text, which `unpack` in viewer.js reads. Values are only rounded: JPEG would itself denoise."""

import base64
import zlib
from typing import Any

import numpy as np

_LIMIT = 32_000  # steps either side of zero


def pack(values: np.ndarray, step: float, smooth: bool) -> dict[str, Any]:
    """Round to whole `step`s in 16 bits; what is not finite becomes zero. `smooth` values are stored as differences."""
    levels = np.empty(values.shape, np.int16)
    for source, target in zip(values, levels, strict=True):  # a slice at a time needs no large copies
        with np.errstate(all="ignore"):
            target[...] = np.where(np.isfinite(source), np.rint(source / np.float32(step)).clip(-_LIMIT, _LIMIT), 0)
    flat = np.diff(levels.ravel(), prepend=np.int16(0)) if smooth else levels.ravel()
    flat += np.int16(128)  # so that small values of either sign have a high byte of zero
    # Noise has no repeats to search for, so the fastest strategy is also as good as any.
    compressor = zlib.compressobj(1, memLevel=9, strategy=zlib.Z_RLE)
    low, high = flat.astype(np.uint8), (flat >> 8).astype(np.uint8)
    data = compressor.compress(low.data) + compressor.compress(high.data) + compressor.flush()
    return {"shape": values.shape, "step": step, "smooth": smooth, "data": base64.b64encode(data).decode()}
