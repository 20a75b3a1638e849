"""BM3D-NIDe-VST, reconstructed from the descriptions of its parts.

BM3D (Dabov et al., IEEE Trans Image Process 2007) runs on the stabilised image. Its first step's fixed threshold is
replaced by noise invalidation (Beheshti et al., arXiv 1006.4801).
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csc_array
from scipy.special import erfinv

from riciannet.physics.spectrum import cosine_basis
from riciannet.physics.stabilisation import stabilise, unstabilise


@dataclass(frozen=True)
class Step:
    side: int  # of a block
    group: int  # blocks
    search: int = 19  # radius
    stride: int = 2


_FIRST, _SECOND = Step(5, 16), Step(6, 32)


def bm3d_nide_vst(
    snr: np.ndarray, first: Step = _FIRST, second: Step = _SECOND, confidence: float = 18.0, caution: float = 0.7
) -> np.ndarray:
    """The signal of a Rician slice of at least 8×8 pixels at σ = 1.

    `confidence` is the width of noise invalidation's band, in standard deviations. `caution` is the noise variance
    that the Wiener step assumes.
    """
    image = stabilise(snr)

    groups = _Groups(image, first)
    coefficients = groups.transform(image)
    sizes = np.abs(coefficients)
    kept = sizes > _invalidation_threshold(sizes.reshape(len(sizes), -1), confidence)[:, None, None]
    kept[:, 0, 0] = True
    pilot = groups.aggregate(coefficients * kept, 1 / kept.sum((1, 2), dtype=np.float32))

    groups = _Groups(pilot, second)
    gain = np.square(groups.transform(pilot))
    gain /= gain + caution
    gain[:, 0, 0] = 1
    return unstabilise(groups.aggregate(groups.transform(image) * gain, 1 / np.einsum("gij,gij->g", gain, gain)))


def _invalidation_threshold(sizes: np.ndarray, confidence: float) -> np.ndarray:
    """For each row, the size at which its empirical distribution leaves the band that pure noise stays within."""
    limits = _noise_limits(sizes.shape[1], confidence)
    outside = np.sort(sizes)[:, -len(limits) :] > limits
    outside[:, -1] = True
    return limits[outside.argmax(1)]


@cache
def _noise_limits(count: int, confidence: float) -> np.ndarray:
    """The most that each of the larger half of `count` sorted magnitudes of noise can be.

    Solving share = F − confidence · sqrt(F (1 − F) / count) for F gives the upper end of Wilson's interval.
    """
    share, width = np.arange(count // 2, count) / count, confidence**2 / count
    highest = (share + width / 2 + np.sqrt(width * (share * (1 - share) + width / 4))) / (1 + width)
    return (np.sqrt(2) * erfinv(highest)).astype(np.float32)


class _Groups:
    """For each reference block of `guide`, the most similar blocks near it."""

    def __init__(self, guide: np.ndarray, step: Step) -> None:
        self.shape, self.side = guide.shape, step.side
        self.rows, self.columns = _match(guide, step)
        plane = cosine_basis(step.side)
        self.within = np.kron(plane, plane).astype(np.float32)
        self.across = cosine_basis(self.rows.shape[1]).astype(np.float32)

    def transform(self, image: np.ndarray) -> np.ndarray:
        """(groups, blocks, coefficients)"""
        blocks = sliding_window_view(image, (self.side,) * 2)
        spectra = blocks.reshape(*blocks.shape[:2], -1) @ self.within.T
        return self.across @ spectra[self.rows, self.columns]

    def aggregate(self, coefficients: np.ndarray, weights: np.ndarray) -> np.ndarray:
        places = tuple(size - self.side + 1 for size in self.shape)
        index = (self.rows * places[1] + self.columns).ravel()
        # Blocks at one place are summed first, so that each place needs one inverse transform.
        scatter = csc_array(
            (weights.repeat(self.rows.shape[1]), index, np.arange(len(index) + 1)), (np.prod(places), len(index))
        )
        blocks = (scatter @ (self.across.T @ coefficients).reshape(len(index), -1)).reshape(*places, -1) @ self.within
        counts = scatter.sum(1).reshape(places)
        taper = np.kaiser(self.side, 2).astype(np.float32)
        total, count = np.zeros((2, *self.shape), np.float32)
        for y, x in np.ndindex(self.side, self.side):
            area = np.s_[y : y + places[0], x : x + places[1]]
            total[area] += taper[y] * taper[x] * blocks[..., y * self.side + x]
            count[area] += taper[y] * taper[x] * counts
        return total / count


def _match(guide: np.ndarray, step: Step) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of each group's blocks, nearest first, starting with its reference."""
    side, search = step.side, step.search
    rows, columns = (np.unique([*range(0, size - side, step.stride), size - side]) for size in guide.shape)
    span = 2 * search + 1
    padded = np.pad(guide, search, constant_values=np.inf)
    distances: np.ndarray = np.empty((len(rows), len(columns), span, span), np.float32)
    for down in range(span):
        shifted = sliding_window_view(padded[down : down + len(guide)], span, axis=1)
        squares = np.square(shifted - guide[..., None])
        strips = sum(squares[rows + offset] for offset in range(side))
        distances[:, :, down] = sum(strips[:, columns + offset] for offset in range(side))  # type: ignore[index]
    distances[..., search, search] = -1
    distances = distances.reshape(-1, span**2)
    size = min(step.group, int(np.isfinite(distances).sum(1).min()))
    nearest = np.argpartition(distances, size - 1)[:, :size]
    nearest = np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(), 1)
    lower, right = np.divmod(nearest, span)
    return rows.repeat(len(columns))[:, None] + lower - search, np.tile(columns, len(rows))[:, None] + right - search
