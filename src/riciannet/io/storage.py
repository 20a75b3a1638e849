"""Real values to and from the numbers that a file stores. Both go block by block, so that a series is not copied."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from riciannet.errors import InputError

_FEWEST_LEVELS = 100  # rounding to fewer would undo the denoising
_BLOCK = 2**16  # voxels


def read_values(file: Any, shape: tuple[int, ...], dtype: np.dtype, slope: float, intercept: float) -> np.ndarray:
    """float32 or complex64 values from where an open file stands. The first axis runs fastest."""
    values = np.empty(math.prod(shape), np.complex64 if dtype.kind == "c" else np.float32)
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        content = file.read(len(block) * dtype.itemsize)
        if len(content) < len(block) * dtype.itemsize:
            raise InputError("the file is truncated")
        numbers = np.frombuffer(content, dtype)
        try:
            with np.errstate(over="raise"):
                block[:] = numbers if (slope, intercept) == (1, 0) else numbers * np.float64(slope) + intercept
        except FloatingPointError as error:
            raise InputError("the values are too large for float32") from error
    return values.reshape(shape, order="F")


def scaled(values: np.ndarray, dtype: str | None) -> tuple[np.ndarray, float, float]:
    """Stored numbers, slope and intercept. Integers are spread over their type's range, and zero stays zero."""
    if np.dtype(dtype).kind not in "iu":
        return _cast(values, dtype), 1.0, 0.0
    limits, (low, high) = np.iinfo(str(dtype)), _extremes(values, dtype)
    if limits.min <= low and high <= limits.max and _is_whole(values):
        return _cast(values, dtype), 1.0, 0.0
    low, high = min(low, 0.0), max(high, 0.0)
    shifted = low < limits.min == 0
    step = (high - low) / (limits.max - 1) if shifted else max(high, -low) / limits.max
    slope = float(np.nextafter(np.float32(step), np.float32(np.inf)))  # headers hold it as float32
    intercept = float(np.float32(np.floor(low / slope) * slope)) if shifted else 0.0
    levels = _converted(values, dtype, lambda block: np.rint((block - intercept) / slope).clip(limits.min, limits.max))
    return levels, slope, intercept


def rounded(values: np.ndarray, dtype: str | None) -> np.ndarray:
    """For a format that has no scaling."""
    if np.dtype(dtype).kind not in "iu":
        return _cast(values, dtype)
    limits, (low, high) = np.iinfo(str(dtype)), _extremes(values, dtype)
    fits = limits.min <= round(low) and round(high) <= limits.max
    if not fits or (round(high) - round(low) < _FEWEST_LEVELS and not _is_whole(values)):
        raise InputError(
            f"values from {low:.4g} to {high:.4g} do not suit {dtype}, and this format "
            "has no scaling: use float32, or NIfTI"
        )
    return _converted(values, dtype, np.rint)


def _extremes(values: np.ndarray, dtype: str | None) -> tuple[float, float]:
    if np.iscomplexobj(values) or not np.isfinite(extremes := (float(values.min()), float(values.max()))).all():
        raise InputError(f"{dtype} cannot hold complex values, NaN or infinities: use float32")
    return extremes


def _is_whole(values: np.ndarray) -> bool:
    blocks = np.nditer(values, ["buffered", "external_loop"], buffersize=_BLOCK)
    return all(np.array_equal(block, np.rint(block)) for block in blocks)


def _converted(values: np.ndarray, dtype: str | None, convert: Callable[[Any], np.ndarray]) -> np.ndarray:
    """`convert` gets float64, which holds every level of 32 bits."""
    levels = np.empty_like(values, dtype)
    with np.nditer(
        [values, levels],
        ["buffered", "external_loop"],
        [["readonly"], ["writeonly"]],
        [np.float64, levels.dtype],
        buffersize=_BLOCK,
    ) as blocks:
        for block, target in blocks:
            target[...] = convert(block)
    return levels


def _cast(values: np.ndarray, dtype: str | None) -> np.ndarray:
    kind = np.dtype(dtype or np.float32)
    return values.astype(np.result_type(kind, np.complex64) if np.iscomplexobj(values) else kind, copy=False)
