"""Denoising the volumes of a series together, through their principal components."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from threadpoolctl import threadpool_limits

from riciannet.methods.series import Series
from riciannet.physics.components import combine, principal_components, shrink_locally
from riciannet.physics.layout import mean_nearby
from riciannet.physics.noise import remove_floor, variance_at
from riciannet.physics.spectrum import independent_share
from riciannet.physics.tissue import find_tissue
from riciannet.runtime.model_file import Tiling
from riciannet.runtime.tiles import Region, run_in_tiles
from riciannet.runtime.workers import Workers

Denoiser = Callable[..., np.ndarray]  # as `NetworkMethod.denoise`

_MOST_VOLUMES = 160  # at a time, so that time and memory grow no faster than the series
_TILING = Tiling(overlap=8, voxels=500_000)
_LOCAL_COMPONENTS = 48


def denoise_jointly(denoise: Denoiser, series: Series, keep_bias: bool, workers: Workers) -> None:
    count = -(-len(series) // _MOST_VOLUMES)
    with threadpool_limits(1, "blas"):  # the workers are the threads
        for numbers in np.array_split(np.arange(len(series)), count):
            group = [series[number] for number in numbers]
            valid = reduce(np.logical_or, (member.volume.valid for member in group))
            work = partial(_denoise_tile, denoise, group, valid, keep_bias, workers.part(0))
            run_in_tiles(work, valid, [member.out for member in group], _TILING, workers.part(1 / count, 1))


def _denoise_tile(
    denoise: Denoiser, series: Series, anywhere: np.ndarray, keep_bias: bool, workers: Workers, region: Region
) -> np.ndarray:
    valid, noise = anywhere[region], series[0].noise
    images = np.empty((len(series), *valid.shape), np.float32)

    def read(number: int) -> None:
        volume, own, _ = series[number]
        np.divide(volume.read(region)[0], own.sigma(region), out=images[number])

    list(workers.map(read, range(len(series))))
    tissue = find_tissue(images.mean(0), valid)
    # Near the floor, a magnitude varies by less than σ.
    spreads = np.sqrt(
        list(workers.map(lambda image: variance_at(mean_nearby(image)[tissue][::7], noise.coils).mean(), images))
    )
    images /= spreads[:, None, None, None]
    ones = np.ones(valid.shape, np.float32)

    def spatial(image: np.ndarray) -> np.ndarray:
        return denoise(image, valid, ones, replace(noise, coils=0), series[0].volume.thickness, True)

    powers, basis = principal_components(images[:, tissue])
    components = combine(basis, images)
    local = shrink_locally(components[:_LOCAL_COMPONENTS], valid, independent_share(noise.spectrum), workers.map)
    strong = max(int((powers > 1.1).sum()), min(len(series), 8))
    share = np.float32(np.clip((len(series) - 6) / 60, 0, 0.5))
    estimates = np.zeros_like(components)
    estimates[:strong] = (1 - share) * np.stack(list(workers.map(spatial, components[:strong])))
    estimates[: len(local)] += share * local
    result = combine(basis.T, estimates)

    def restore(number: int) -> None:
        expected = result[number] * spreads[number]
        result[number] = series[number].noise.sigma(region) * (
            expected if keep_bias else remove_floor(expected, noise.coils)
        )

    list(workers.map(restore, range(len(series))))
    return result
