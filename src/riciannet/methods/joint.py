"""Denoising the volumes of a series together, through their principal components."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from riciannet.methods.give_back import (
    give_back_changes,
    give_back_fluctuations,
    give_back_outliers,
    give_back_slice_gains,
    is_steady,
)
from riciannet.methods.series import Series
from riciannet.physics.components import combine, principal_components, sample_voxels, shrink_locally
from riciannet.physics.layout import mean_nearby
from riciannet.physics.noise import remove_floor, variance_at
from riciannet.physics.spectrum import independent_share
from riciannet.physics.tissue import find_tissue
from riciannet.runtime.model_file import Tiling
from riciannet.runtime.tiles import Region, run_in_tiles, tile_regions
from riciannet.runtime.workers import Value, Workers

Denoiser = Callable[..., np.ndarray]  # as `NetworkMethod.denoise`

_MOST_VOLUMES = 160  # at a time, so that time and memory grow no faster than the series
_TILING = Tiling(overlap=8, voxels=500_000)
_LOCAL_COMPONENTS = 48
_FEWEST_COMPONENTS = 16
_STRONG = 1.1  # a component's power, of which 1 is noise
_SMOOTH_WEIGHT = 4.0
_MOST_LOCAL = 0.6  # of a strong component's estimate
_LEVEL_PROBES = 12
_WEAK_GAIN = 0.7
_NETWORK_SHARE = 0.7  # of the time


def denoise_jointly(denoise: Denoiser, series: Series, keep_bias: bool, workers: Workers) -> None:
    count = -(-len(series) // _MOST_VOLUMES)
    for numbers in np.array_split(np.arange(len(series)), count):
        group = [series[number] for number in numbers]
        valid = reduce(np.logical_or, (member.volume.valid for member in group))
        inner = workers.part(1 / count / len(tile_regions(valid, _TILING)))
        work = _Group(denoise, group, valid, keep_bias, inner).denoise_tile
        run_in_tiles(work, valid, [member.out for member in group], _TILING, Workers())


@dataclass(frozen=True)
class _Group:
    denoise: Denoiser
    series: Series
    valid: np.ndarray  # in any volume
    keep_bias: bool
    workers: Workers

    def denoise_tile(self, region: Region) -> np.ndarray:
        valid, coils = self.valid[region], self.series[0].noise.coils
        images = np.empty((len(self.series), *valid.shape), np.float32)

        def read(number: int) -> None:
            volume, noise, _ = self.series[number]
            np.divide(volume.read(region)[0], noise.sigma(region), out=images[number])

        self._for_each_volume(read)
        tissue = find_tissue(images.mean(0), valid)
        sample = sample_voxels(np.flatnonzero(tissue)[None])[0]
        smooth = np.stack(self._for_each_volume(lambda number: mean_nearby(images[number]).take(sample)))
        # Near the floor, a magnitude varies by less than σ.
        spreads = np.sqrt(variance_at(smooth[:, ::7], coils).mean(1, keepdims=True))
        images /= spreads[..., None, None]
        values = images.reshape(len(images), -1)[:, sample]
        # Weak signal stands out from the noise sooner where it is smooth.
        basis = principal_components(np.hstack([values, _SMOOTH_WEIGHT * smooth / spreads]))[1]
        if not _compacts(basis, images, sample):
            return self._denoise_separately(region)
        powers = np.mean((basis @ values) ** 2, 1)
        level = _local_level(images, spreads, coils)
        basis, estimates = self._denoise_components(basis, powers, images, level, valid, is_steady(values))
        result = combine(basis.T, estimates)
        give_back_fluctuations(images, result)

        def restore(number: int) -> None:
            expected = give_back_outliers(images[number], result[number], sample)
            expected = give_back_slice_gains(images[number], expected, tissue) * spreads[number]
            result[number] = self.series[number].noise.sigma(region) * (
                expected if self.keep_bias else remove_floor(expected, coils)
            )

        self._for_each_volume(restore)
        return result

    def _denoise_components(
        self,
        basis: np.ndarray,
        powers: np.ndarray,
        images: np.ndarray,
        level: np.ndarray,
        valid: np.ndarray,
        steady: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `basis` that hold signal, and their components without noise."""
        volume, noise, _ = self.series[0]
        signed = replace(noise, coils=0)
        strong = (powers > _STRONG) | (np.arange(len(basis)) < _FEWEST_COMPONENTS)
        kept = strong | (np.arange(len(basis)) < _LOCAL_COMPONENTS)
        components = combine(basis[kept], images)
        each = self.workers.part(1 - _NETWORK_SHARE).map
        local = level * shrink_locally(
            components[:_LOCAL_COMPONENTS] / level, valid, independent_share(noise.spectrum), each
        )
        # Patches learn which components go together. That helps more the more there are, and most of all the weak.
        shares = np.clip((len(basis) - 6) / 70, 0, _MOST_LOCAL) * (0.45 + 0.55 / powers.clip(1))

        def denoise(number: int) -> np.ndarray:
            component = components[number]
            if not strong[kept][number]:
                return _WEAK_GAIN * local[number]
            estimate = self.denoise(component, valid, level, signed, volume.thickness, True)
            if number < len(local):
                estimate += np.float32(shares[number]) * (local[number] - estimate)
            return give_back_changes(component, estimate) if steady and number else estimate

        return basis[kept], np.stack(list(self.workers.part(_NETWORK_SHARE).map(denoise, range(len(components)))))

    def _denoise_separately(self, region: Region) -> np.ndarray:
        def denoise(number: int) -> np.ndarray:
            volume, noise, _ = self.series[number]
            return self.denoise(*volume.read(region), noise.sigma(region), noise, volume.thickness, self.keep_bias)

        return np.stack(self._for_each_volume(denoise, 1))

    def _for_each_volume(self, work: Callable[[int], Value], share: float = 0) -> list[Value]:
        return list(self.workers.part(share).map(work, range(len(self.series))))


def _local_level(images: np.ndarray, spreads: np.ndarray, coils: float) -> np.ndarray:
    """The components' noise from place to place: it is weaker where more volumes lie near the floor."""
    probes = range(0, len(images), 1 + len(images) // _LEVEL_PROBES)
    variances = [variance_at(mean_nearby(images[n]) * spreads[n], coils) / spreads[n] ** 2 for n in probes]
    return np.sqrt(mean_nearby(np.mean(variances, 0)))


def _compacts(basis: np.ndarray, images: np.ndarray, sample: np.ndarray) -> bool:
    """Whether the components have less detail to tell from noise than the volumes. Unrelated volumes add theirs up."""
    flat = images.reshape(len(images), -1)
    here = sample[:: 1 + len(sample) // 10_000]
    detail = np.hstack([flat[:, here] - flat[:, here - step] for step in (1, images.shape[-1])]) / np.sqrt(2)
    return bool(np.log1p((basis @ detail) ** 2).mean() < np.log1p(detail**2).mean())
