"""Real values as the numbers that a file stores."""

import numpy as np

from riciannet.errors import InputError

_FEWEST_LEVELS = 100  # rounding to fewer would undo the denoising


def scaled(values: np.ndarray, dtype: str | None) -> tuple[np.ndarray, float, float]:
    """Stored numbers, slope and intercept. Integers are spread over their type's range, and zero stays zero."""
    if not _is_integer(values, dtype) or _fits_exactly(values, dtype):
        return _cast(values, dtype), 1.0, 0.0
    limits = np.iinfo(str(dtype))
    low, high = min(float(values.min()), 0.0), max(float(values.max()), 0.0)
    shifted = low < limits.min == 0
    step = (high - low) / (limits.max - 1) if shifted else max(high, -low) / limits.max
    slope = float(np.nextafter(np.float32(step), np.float32(np.inf)))  # headers hold it as float32
    intercept = float(np.float32(np.floor(low / slope) * slope)) if shifted else 0.0
    levels = np.round((values.astype(np.float64) - intercept) / slope)
    return levels.clip(limits.min, limits.max).astype(dtype), slope, intercept


def rounded(values: np.ndarray, dtype: str | None) -> np.ndarray:
    """For a format that has no scaling."""
    if not _is_integer(values, dtype) or _fits_exactly(values, dtype):
        return _cast(values, dtype)
    levels = values.round()
    if not _fits_exactly(levels, dtype) or np.ptp(levels) < _FEWEST_LEVELS:
        raise InputError(
            f"values from {values.min():.4g} to {values.max():.4g} do not suit {dtype}, and this format "
            "has no scaling: use float32, or NIfTI"
        )
    return levels.astype(dtype)


def _is_integer(values: np.ndarray, dtype: str | None) -> bool:
    if np.dtype(dtype).kind not in "iu":
        return False
    if np.iscomplexobj(values) or not np.isfinite(values).all():
        raise InputError(f"{dtype} cannot hold complex values, NaN or infinities: use float32")
    return True


def _fits_exactly(values: np.ndarray, dtype: str | None) -> bool:
    limits = np.iinfo(str(dtype))
    return limits.min <= float(values.min()) and float(values.max()) <= limits.max and not np.modf(values)[0].any()


def _cast(values: np.ndarray, dtype: str | None) -> np.ndarray:
    kind = np.dtype(dtype or np.float32)
    return values.astype(np.result_type(kind, np.complex64) if np.iscomplexobj(values) else kind, copy=False)
