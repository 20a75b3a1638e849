"""Whether one volume's output can be trusted, and if not, what is wrong and where."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riciannet.evaluation.residual import SIDE, Residual, floor_of

FAULTS = {  # the gravest first
    "blank": "blank",
    "darker": "tissue darkened",
    "brighter": "tissue brightened",
    "erased": "a spot changed",
    "structure": "structure removed",
    "noise left": "noise left in",
}
MOST_BRIGHTNESS_CHANGE = 0.03
MOST_STRUCTURE = 0.02  # of tissue: chance alone marks far less
LEAST_REMOVED = 0.25  # in σ

_STANDARD_ERRORS = 4.0
_LEAST_VOXELS = 16  # of tissue in a square that is judged
_FLOOR_TOLERANCE = 0.1  # in σ: a floor is not known more closely
_SPOT_PEAK = 4.0  # in σ: the mean of 3×3 pixels of noise is not this large, however smooth the noise
_SPOT_CHANGE = 0.25  # of a square's brightness
_UNTOUCHED, _MOST_UNTOUCHED = 0.05, 0.2  # in σ, and as a share of tissue
_SPOTS = 3
_SPOT_REACH = (6, 2, 2)  # in slices and squares: what lies this near is the same place

Voxel = tuple[int, ...]


@dataclass(frozen=True)
class Place:
    """Where a check found something."""

    share: float  # of the tissue
    slices: tuple[int, int]  # the first and the last
    spots: list[Voxel]  # the middles of the worst squares


@dataclass(frozen=True)
class Verdict:
    faults: list[str]  # keys of `FAULTS`
    brightness: float  # of tissue: the output's over the input's
    removed: float  # the residual's root mean square in tissue, in σ
    marked_share: float  # of the tissue
    marked: np.ndarray  # the squares that lost more than noise
    places: dict[str, Place]  # by fault; 'structure' may be among them with too little to count as one
    histogram: np.ndarray  # shares of the tissue


def judge(residual: Residual, shape: Sequence[int], correlation: Sequence[float], strength: float) -> Verdict:
    """Hold a residual to noise with this in-plane `correlation`, of which the share `strength` was to be removed."""
    tissue, total = residual.tissue, max(float(residual.tissue.sum()), 1.0)
    count, valid = np.maximum(tissue, 1), np.maximum(residual.valid, 1)
    # Correlated voxels count for less.
    redundancy = np.prod([(1 + value**2) / (1 - min(value**2, 0.8)) for value in correlation])
    error = _STANDARD_ERRORS * np.sqrt(redundancy / count)
    some, judged = tissue > 0, tissue >= _LEAST_VOXELS

    def share(squares: np.ndarray) -> float:
        return float(tissue.sum(where=squares)) / total

    def in_tissue(sums: np.ndarray) -> float:
        return float((sums / valid * tissue).sum()) / total

    # The floor may be kept or removed, so only a change beyond both counts.
    level, darkening, brightening = residual.level / valid, residual.unexplained_loss / valid, -residual.loss / valid
    mean_level = in_tissue(residual.level)
    allowed = MOST_BRIGHTNESS_CHANGE * mean_level + _FLOOR_TOLERANCE + _STANDARD_ERRORS * np.sqrt(redundancy / total)
    change = np.maximum(darkening, brightening)
    erased = (residual.peak > _SPOT_PEAK) | (judged & (change > _SPOT_CHANGE * level + error))

    power = residual.power / count / max(strength, 0.5) ** 2  # below that, the floor's removal leaves as much
    smoothness = residual.neighbours / (residual.power + 1e-9) - np.mean(correlation)
    larger, smoother = power > 1.2 + np.sqrt(2) * error, (smoothness > error / np.sqrt(2)) & (power > 0.3)
    structure = judged & (larger | smoother)

    taken = np.minimum(residual.power, residual.change)  # a floor that was left in is no noise that was removed
    removed_here, removed = np.sqrt(taken / count), float(np.sqrt(taken.sum() / total))
    untouched = share(removed_here < _UNTOUCHED * strength)
    checks = {  # whether it fails, the squares to blame, and how bad each is
        "darker": (
            in_tissue(residual.unexplained_loss) > allowed,
            some & (darkening > allowed),
            residual.unexplained_loss,
        ),
        "brighter": (-in_tissue(residual.loss) > allowed, some & (brightening > allowed), -residual.loss),
        "erased": (erased.any(), erased, residual.peak),
        "structure": (share(structure) > MOST_STRUCTURE, structure, residual.power),
        "noise left": (
            removed < LEAST_REMOVED * strength or untouched > _MOST_UNTOUCHED,
            judged & (removed_here < LEAST_REMOVED * strength),
            tissue / (removed_here + 0.01),
        ),
    }
    faults = [fault for fault, (fails, *_) in checks.items() if fails]
    if {"darker", "brighter"} & set(faults):  # the others follow from it
        faults = faults[:1]
    places = {
        fault: _locate(squares, badness, shape, share(squares))
        for fault, (_, squares, badness) in checks.items()
        if (fault in faults or (fault == "structure" and not faults)) and squares.any()
    }
    if not some.any() or not (level > floor_of(np.zeros(1), 1) + error * np.sqrt(count / valid)).any():
        faults, places = ["blank"], {}
    brightness = 1 - in_tissue(residual.loss) / (mean_level or 1)
    marked = structure | erased
    return Verdict(faults, brightness, removed, share(marked), marked, places, residual.histogram.sum(0) / total)


def _locate(squares: np.ndarray, badness: np.ndarray, shape: Sequence[int], share: float) -> Place:
    left, spots = np.where(squares, badness, -np.inf), list[Voxel]()
    while len(spots) < _SPOTS and left.max() > -np.inf:
        worst = [int(index) for index in np.unravel_index(left.argmax(), left.shape)]
        near = (slice(max(at - reach, 0), at + reach + 1) for at, reach in zip(worst, _SPOT_REACH, strict=True))
        left[tuple(near)] = -np.inf
        middle = (min(at * SIDE + SIDE // 2, size - 1) for at, size in zip(worst[1:], shape[1:], strict=True))
        spots.append((worst[0], *middle))
    slices = np.flatnonzero(squares.any((1, 2)))
    return Place(share, (int(slices[0]), int(slices[-1])), spots)
