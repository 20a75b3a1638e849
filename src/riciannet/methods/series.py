"""A series, as every method gets it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riciannet.noise.description import Noise
from riciannet.volume import Volume


class Member(NamedTuple):
    volume: Volume
    noise: Noise
    out: np.ndarray  # zeros, to which a method adds its result as a share of the volume's peak


Series = Sequence[Member]  # on one grid, with one correlation and floor
