"""Series simulated on the generated head, each with what people measure on its kind."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from measure import TINY
from scipy.ndimage import gaussian_filter

from riciannet.physics.phantom import head_phantom
from riciannet.physics.simulation import add_noise

_HEAD = head_phantom((112, 128, 20))[::2, ::2, ::2][(slice(12, 36),) * 2 if TINY else ...]
SHAPE = _HEAD.shape
# Each tissue's share of a voxel, from the phantom's grey levels.
FLUID, GREY, WHITE = (np.interp(_HEAD, [0, 40, 112, 155], row)[..., None] for row in np.eye(4)[1:])
TISSUE = _HEAD > 30


@dataclass
class SeriesCase:
    clean: np.ndarray
    sigma: float
    measures: dict[str, Callable[[np.ndarray], float]]
    gradients: np.ndarray | None = None  # a direction and a b-value in each row
    band: float = 1.0

    @property
    def noisy(self):
        return add_noise(self.clean, self.sigma, band=(self.band, self.band, 1))


def _field(rng, width, count=1):
    values = gaussian_filter(rng.standard_normal((*SHAPE, count)), width, axes=(0, 1, 2))
    return values / values.std()


def _vary(rng, value, amount=0.08):
    return value * np.exp(amount * (_field(rng, 3) + _field(rng, 0.6)) / 2**0.5)


def diffusion(shells, snr, band=1.0):
    """White matter is two crossing bundles. `shells` maps b, in ms/µm², to its number of volumes."""
    rng, b = np.random.default_rng(1), np.repeat([*shells], [*shells.values()])
    directions = rng.standard_normal((len(b), 3))
    directions *= (b > 0)[:, None] / np.linalg.norm(directions, axis=1, keepdims=True)
    bundles = []
    for _ in range(2):
        axis = _field(rng, 3, 3)
        along = (axis @ directions.T) ** 2 / np.sum(axis**2, -1, keepdims=True)
        bundles.append(np.exp(-b * (_vary(rng, 0.3) + _vary(rng, 1.4) * along)))
    first = 1 / (1 + np.exp(4 * _field(rng, 2.5)))
    clean = _vary(rng, 100, 0.04) * (
        WHITE * (first * bundles[0] + (1 - first) * bundles[1])
        + 1.3 * GREY * np.exp(-b * _vary(rng, 0.8))
        + 2.5 * FLUID * np.exp(-3 * b)
    )
    low, white = b <= 1, WHITE[..., 0] > 0.9
    design = np.c_[-b[:, None] * np.einsum("ni,nj->nij", directions, directions).reshape(-1, 9), np.ones(len(b))][low]

    def eigenvalues(image):
        fit = np.linalg.lstsq(design, np.log(np.maximum(image[white][:, low], 1)).T)[0]
        return np.linalg.eigvalsh(fit[:9].T.reshape(-1, 3, 3))

    def anisotropy(image):
        values = eigenvalues(image)
        return np.mean(1.5**0.5 * values.std(1) / np.sqrt(np.mean(values**2, 1)))

    measures = {"FA": anisotropy, "MD": lambda image: eigenvalues(image).mean()}
    if band < 1:
        clean = gaussian_filter(clean, 0.5, axes=(0, 1))
    return SeriesCase(clean.astype("f4"), 100 / snr, measures, np.c_[directions, 1000 * b], band)


def echoes(count, snr):
    rng, times = np.random.default_rng(2), np.linspace(4, 56, count)
    parts = (FLUID, 70, 180), (GREY, 90, 62), (WHITE, 100, 46)
    clean = sum(share * _vary(rng, level, 0.03) * np.exp(-times / _vary(rng, decay)) for share, level, decay in parts)
    solid = FLUID[..., 0] + ~TISSUE < 0.1

    def decay_time(image):
        return -1 / np.median(np.polyfit(times, np.log(np.maximum(image[solid], 1)).T, 1)[0])

    return SeriesCase(clean.astype("f4"), 100 / snr, {"T2*": decay_time})


def fmri(count, snr):
    """A response of 3% in spots of grey matter, among twelve networks that fluctuate."""
    rng, time = np.random.default_rng(3), np.arange(count)
    task = gaussian_filter((time % 16 < 8).astype(float), 1)
    active = (_field(rng, 1.5) > 1.5) & (GREY > 0.5)
    courses = gaussian_filter(rng.standard_normal((12, count)), 2, axes=1)
    change = 0.03 * active * task + 0.015 * GREY * (_field(rng, 3, 12).clip(0) @ courses)
    clean = (130 * FLUID + 100 * GREY + 80 * WHITE) * _vary(rng, 1, 0.04) * (1 + change)
    measures = {"activation": lambda image: np.polyfit(task, image[active[..., 0]].mean(0), 1)[0]}
    return SeriesCase(clean.astype("f4"), 100 / snr, measures)


CASES = {
    "diffusion, 33 volumes": diffusion({0: 3, 1: 30}, 15),
    "the same, zero-filled": diffusion({0: 3, 1: 30}, 15, band=0.75),
    "three shells, 96 volumes": diffusion({0: 6, 1: 30, 2: 30, 3: 30}, 12),
    "6 echoes": echoes(6, 15),
    "fMRI, 80 volumes": fmri(80, 25),
}
