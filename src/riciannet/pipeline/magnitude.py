"""Telling a magnitude image from phase and other signed data, which denoising would ruin."""

import numpy as np

from riciannet.errors import NotMagnitudeError

_NEGATIVE_SHARE = 0.05
_BINS = 20
_FEWEST_LEVELS = 64  # phase is never stored more coarsely, and with few levels noise alone jumps from end to end
_SAMPLE_VOXELS = 2**19


def require_magnitude(voxels: np.ndarray, mask: np.ndarray | None, signed: bool = False) -> None:
    """Refuse a volume (slices first) that is wrapped, or signed when it is not said to be."""
    known = np.isfinite(voxels) if mask is None else np.isfinite(voxels) & mask
    if not signed and (negative := (voxels < 0) & known).any():
        below = -voxels.sum(where=negative, dtype=np.float64)
        share = below / (voxels.sum(where=known, dtype=np.float64) + 2 * below)
        if share > _NEGATIVE_SHARE:
            raise NotMagnitudeError(
                f"not a magnitude image: negative values hold {share:.0%} of its absolute sum, "
                "as in a phase, real-part, difference or z-scored image; the Gaussian noise model takes signed images"
            )
    if _wraps(voxels[:: max(1, voxels.size // _SAMPLE_VOXELS)]):
        raise NotMagnitudeError("not a magnitude image: its values wrap around from highest to lowest, as phase does")


def _wraps(slices: np.ndarray) -> bool:
    """Phase is circular: both ends of its range are about equally common, and they lie side by side."""
    known = np.isfinite(slices) & (slices != 0)
    values = slices[known].astype(np.float64)
    if len(np.unique(values[:: 1 + values.size // 20_000])) < _FEWEST_LEVELS:
        return False
    low, high = values.min(), values.max()
    # A saturated or two-level image heaps its voxels at the very ends.
    counts, edges = np.histogram(values[(values > low) & (values < high)], _BINS, (low, high))
    rarer, commoner = sorted(counts[[0, -1]])
    if commoner > 3 * rarer or np.median(counts) < 0.3 * rarer:
        return False
    # Noise gives a magnitude's range thin tails. Phase has none: the outer fifth of an end's bin holds its share.
    rim = (high - low) / _BINS / 5
    if np.count_nonzero((values < low + rim) | (values > high - rim)) < 0.1 * (rarer + commoner):
        return False
    top, bottom = known & (slices > edges[-3]) & (slices < high), known & (slices < edges[2])
    jumps = sum(
        np.count_nonzero(one[:, 1:] & other[:, :-1]) + np.count_nonzero(one[:, :, 1:] & other[:, :, :-1])
        for one, other in ((top, bottom), (bottom, top))
    )
    return bool(jumps >= max(20, 0.1 * np.count_nonzero(top)))
