"""The level, correlation and floor of a series."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riciannet.errors import InputError
from riciannet.noise.description import Noise
from riciannet.noise.estimator import Estimator, fit_to_depth
from riciannet.noise.floor import measure_coils
from riciannet.noise.series import SeriesNoise
from riciannet.physics.layout import fill_missing, sum_neighbours
from riciannet.runtime.workers import Workers
from riciannet.volume import Volume

_PROBES = 12


def estimate(
    volumes: Sequence[Volume], coils: float | None, estimator: Estimator, workers: Workers
) -> tuple[list[Noise], bool] | None:
    """Each volume's noise, and whether the volumes are fit to be denoised together. None if they cannot tell it.

    `coils` is found if it is not given.
    """
    probes = sorted({*np.linspace(0, len(volumes) - 1, _PROBES).round().astype(int).tolist()})
    alone = len(probes) == 1
    inner = workers if alone else workers.part(0, 1)
    outer = Workers() if alone else workers.part(0.5)
    surveys = dict(zip(probes, outer.map(lambda n: estimator.survey(volumes[n], inner), probes), strict=True))
    usable = {number: survey for number, survey in surveys.items() if survey}
    given = coils is not None
    if coils is None:
        # The floor is the same in all, though only some volumes may show it.
        several = [found for survey in usable.values() if (found := survey.coils()) > 1]
        coils = float(np.median(several)) if len(several) > len(usable) // 6 else 1.0
        if 2 * sum(_is_real_valued(volumes[number]) for number in probes) > len(probes):
            coils = 0.0
    pilots = {number: noise for number, survey in usable.items() if (noise := survey.noise(coils))}
    if not pilots:
        return None
    if not given:
        pilots = _with_measured_floor(volumes, pilots, list(pilots))
    if alone:
        return [pilots[0]], False
    noises, together = SeriesNoise(volumes, pilots, estimator, workers.part(0.5)).refine()
    if not given:  # σ has changed, but the floor that was seen has not
        noises = list(_with_measured_floor(volumes, dict(enumerate(noises)), list(pilots)).values())
    return noises, together


def with_sigma(noise: Noise | None, sigma: np.ndarray, volume: Volume, coils: float | None) -> Noise:
    """A given `sigma`, one number or a map in the image's own units, replaces the level that was found."""
    if noise is None:
        noise = Noise(sigma, coils=float(not _is_real_valued(volume)) if coils is None else coils)
        fit_to_depth(noise.spectrum, volume)
    if not sigma.ndim:
        sigma = sigma.reshape(1, 1, 1)
    elif not (sound := np.isfinite(sigma) & (sigma > 0)).all():
        if not sound[volume.valid].all():
            raise InputError("sigma must be finite and not negative wherever the image has data")
        sigma = fill_missing(sigma, sound)
        sigma[sigma == 0] = sigma.mean(where=sound)
    return replace(noise, levels=sigma, centres=tuple(map(np.arange, sigma.shape)), scale=1 / volume.peak)


def _with_measured_floor(volumes: Sequence[Volume], noises: dict[int, Noise], probes: list[int]) -> dict[int, Noise]:
    if noises[probes[0]].coils <= 1:
        return noises
    coils = float(np.median([measure_coils(volumes[number], noises[number]) for number in probes]))
    return {number: replace(noise, coils=coils) for number, noise in noises.items()}


def _is_real_valued(volume: Volume) -> bool:
    """Whether some air is zero on average, as after phase correction. Resampling leaves only stray negatives."""
    slices = slice(None, None, 1 + volume.valid.size // 2**20)
    valid = volume.valid[slices]
    negative = (volume.voxels[slices] < 0) & valid
    if not negative.any():
        return False
    # Around a pixel of such air, half of the weight, 81 in all, is on negatives.
    nearby = sum_neighbours(negative.view(np.uint8), (1, 2, 1, 2))
    return bool(np.count_nonzero(nearby > 32) > 10 + 0.002 * np.count_nonzero(valid))
