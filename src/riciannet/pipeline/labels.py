"""Refusing a scan that says it is no magnitude image, or that holds the numbers of regions."""

import numpy as np

from riciannet.errors import NotMagnitudeError, blame
from riciannet.io.entry import Entry
from riciannet.scan import Scan, VolumeLabel

_FEW_LABELS = 16


def load_magnitude(entry: Entry, allow_real: bool = False) -> Scan:
    """An entry that is known to be something else is not even read."""
    with blame(entry.title):
        _require_magnitude(entry.label, allow_real)
    scan = entry.load()
    with blame(entry.title):
        require_magnitude_labels(scan, allow_real)
    return scan


def require_magnitude_labels(scan: Scan, allow_real: bool = False) -> None:
    """`allow_real` lets real parts through, which a Gaussian noise model suits."""
    for label in scan.labels:
        _require_magnitude(label, allow_real)
    if _holds_regions(scan.volumes):
        raise NotMagnitudeError("not a magnitude MR image: it is a label image or a mask")


def _require_magnitude(label: VolumeLabel, allow_real: bool) -> None:
    if label.part != "magnitude" and not (allow_real and label.part == "real"):
        raise NotMagnitudeError(f"not a magnitude MR image: {label.reason or f'it is labelled {label.part}'}")


def _holds_regions(volumes: np.ndarray) -> bool:
    """Labels are whole numbers that seldom change from one voxel to the next; in a scan, noise changes nearly all."""
    first = volumes[..., 0] if volumes.ndim > 3 else np.atleast_3d(volumes)
    sample = first[:, :, :: max(1, first.size // 2**19)]
    if (sample != sample.round()).any():
        return False
    values, counts = np.unique(sample, return_counts=True)
    is_few = len(values) <= _FEW_LABELS
    inside = sample != (values[0] if is_few else values[counts.argmax()])
    pairs, steps = inside[1:] & inside[:-1], np.abs(np.diff(sample, axis=0))
    if not pairs.any() or (steps[pairs] > 0).mean() > 0.4:
        return False
    # With many values it may still be a scan: a smooth one, finely stepped, or one whose rows were repeated.
    is_smooth = (steps[pairs] == 1).sum() > (steps[pairs] > 1).sum()
    is_enlarged = np.mean(steps.max((1, 2)) > 0, where=pairs.any((1, 2))) < 0.6
    return is_few or not (is_smooth or is_enlarged)
