"""One estimate for a series: a shared map, correlation and floor, and a level for each volume."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from riciannet.noise.description import Noise, even_out
from riciannet.noise.estimator import Estimator
from riciannet.noise.patches import measure_patches, patch_shape
from riciannet.physics.components import sample_voxels
from riciannet.physics.layout import mean_nearby
from riciannet.physics.noise import variance_at
from riciannet.physics.spectrum import independent_share, measure_spectrum
from riciannet.physics.tissue import find_tissue
from riciannet.runtime.workers import Workers
from riciannet.volume import Volume

_STEP = 4  # voxels between the levels of the shared map
_GROUP = 32  # volumes that are compared at a time
_SLAB_VOXELS = 2**17
_SAME_LEVEL = 0.12  # in log σ
_COPIES = 0.15  # of the noise that single volumes show: less between them means that they share it
_MANY = 10  # volumes
_STEEPEST, _STEEPEST_OF_FEW = 1.8, 1.25


class SeriesNoise:
    """`pilots` are the estimates of some volumes alone. Levels are in the image's units."""

    def __init__(self, volumes: Sequence[Volume], pilots: dict[int, Noise], estimator: Estimator, workers: Workers):
        self.volumes, self.pilots, self.estimator, self.workers = volumes, pilots, estimator, workers
        self.shape = volumes[0].valid.shape
        self.grid = tuple(slice(0, size + _STEP - 1, _STEP) for size in self.shape)
        self.whole = tuple(slice(0, size) for size in self.shape)
        images, valid = zip(*(volumes[number].read(...) for number in pilots), strict=True)
        self.tissue = find_tissue(np.mean(images, 0), np.any(valid, 0))
        self.in_tissue = tuple(indices // _STEP for indices in sample_voxels(np.array(np.nonzero(self.tissue))))
        maps = [noise.sigma(self.grid) for noise in pilots.values()]
        self.shared = Noise(
            np.median([levels / self._typical(levels) for levels in maps], 0),
            tuple(np.arange(span.start, span.stop, _STEP) for span in self.grid),
            np.mean([noise.spectrum for noise in pilots.values()], 0),
            next(iter(pilots.values())).coils,
        )

    def refine(self) -> tuple[list[Noise], bool]:
        levels = _snap(self._levels())
        shared = self._from_patches(levels)
        together = shared is not None
        self.workers.advance()
        return [
            self.pilots[number]
            if not together and number in self.pilots
            else replace(shared or self.shared, scale=float(level / volume.peak))
            for number, (level, volume) in enumerate(zip(levels, self.volumes, strict=True))
        ], together

    def _typical(self, levels: np.ndarray) -> float:
        return float(np.median(levels[self.in_tissue]))

    def _alone(self, number: int) -> float:
        volume, noise = self.volumes[number], self.pilots.get(number)
        if noise is None and (survey := self.estimator.survey(volume, Workers())):
            noise = survey.noise(self.shared.coils)
        return self._typical(noise.sigma(self.grid) / self.shared.levels) * volume.peak if noise else np.nan

    def _levels(self) -> np.ndarray:
        count = len(self.volumes)
        levels = np.full(count, np.nan)
        levels[list(self.pilots)] = [self._alone(number) for number in self.pilots]
        usual = float(np.nanmedian(levels))
        if count > len(self.pilots) + 1:
            groups = np.array_split(np.arange(count), -(-count // _GROUP))
            spreads = np.concatenate(list(self.workers.part(0).map(lambda group: self._spreads(group, usual), groups)))
            if np.isfinite(spreads / levels).any():
                spreads /= np.nanmedian(spreads / levels)
                levels, usual = spreads, float(np.nanmedian(spreads))
        # What the others cannot predict of a volume may be its own anatomy, so it must look noisier alone too.
        odd = np.flatnonzero(~(levels < usual * np.exp(_SAME_LEVEL))).tolist()
        alone = list(self.workers.part(0).map(self._alone, odd))
        levels[odd] = np.fmin(levels[odd], np.where(np.isnan(levels[odd]), alone, np.fmax(alone, usual)))
        return np.where(np.isnan(levels), np.nanmin(levels), levels)

    def _spreads(self, group: np.ndarray, usual: float) -> np.ndarray:
        """Up to a common factor, each volume's σ: from the finest detail that the others do not predict."""
        depth = max(1, _SLAB_VOXELS // self.tissue[0].size)
        start = int(np.convolve(self.tissue.sum((1, 2)), np.ones(min(depth, self.shape[0])), "valid").argmax())
        region = slice(start, min(start + depth, self.shape[0])), *self.whole[1:]
        sigma, where = self.shared.sigma(region), self.tissue[region][:, 1:, 1:]
        details, means = [], []
        for volume in (self.volumes[number] for number in group):
            image, valid = volume.read(region)
            image *= np.float32(volume.peak / usual) / sigma
            details.append(np.diff(np.diff(np.where(valid, image, np.nan), axis=1), axis=2)[where] / 2)
            means.append(mean_nearby(image)[:, 1:, 1:][where])
        detail, mean = (sample_voxels(np.array(part)) for part in (details, means))
        known = np.isfinite(detail)
        usable = known.sum(1) > 8 * len(group)
        spreads = np.full(len(group), np.nan)
        if usable.any():
            detail, known = np.nan_to_num(detail[usable]).astype(np.float64), known[usable]
            covariance = detail @ detail.T
            weights = np.linalg.inv(covariance + np.diag(1e-6 * covariance.diagonal() + 1e-12))
            weights /= weights.diagonal()[:, None].copy()
            left = np.array([_robust_variance(row[kept]) for row, kept in zip(weights @ detail, known, strict=True)])
            variance = left**2 / (weights**2 @ left + 1e-30)  # a prediction brings the others' noise with it
            spread = np.sqrt(variance) + 1e-6
            for _ in range(4):  # near the floor, a magnitude varies by less than σ
                spread = (
                    np.sqrt(variance / variance_at(mean[usable] / spread[:, None], self.shared.coils).mean(1)) + 1e-6
                )
            spreads[usable] = spread
        return spreads

    def _from_patches(self, levels: np.ndarray) -> Noise | None:
        """The shared map and correlation, as the patches show them. None if the volumes share their noise."""
        chosen = np.unique(np.linspace(0, len(levels) - 1, _GROUP).round().astype(int)).tolist()
        sides = patch_shape(self.shape)
        # The last patch along each axis moves back to fit.
        starts = [np.minimum(np.arange(0, n, side), n - side) for n, side in zip(self.shape, sides, strict=True)]

        def cut(layer: np.ndarray) -> np.ndarray:
            patches = sliding_window_view(layer, sides)[0][np.ix_(*starts[1:])]
            return patches.reshape(-1, np.prod(sides))

        def measure(start: int, independent: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            region = slice(start, start + sides[0]), *self.whole[1:]
            sigma, images, valid = self.shared.sigma(region), [], []
            for number in chosen:
                image, known = self.volumes[number].read(region)
                images.append(image * np.float32(self.volumes[number].peak / levels[number]) / sigma)
                valid.append(known)
            usable = np.mean(valid, 0) > 0.8
            values, means = (np.stack([cut(one) for one in part]) for part in (images, map(mean_nearby, images)))
            found = measure_patches(values, means, cut(usable), self.shared.coils, independent)
            in_tissue = cut(self.tissue[region] & usable).mean(1) > 0.5
            return found.levels, in_tissue, found.noise[in_tissue]

        spectrum = self.shared.spectrum
        fullest = max(starts[0], key=lambda start: self.tissue[start : start + sides[0]].sum())
        for layers in ([fullest], starts[0]):  # the first only tells how many voxels are independent
            found = self.workers.part(0).map(partial(measure, independent=independent_share(spectrum)), layers)
            change, in_tissue, noise = map(np.concatenate, zip(*found, strict=True))
            if noise.any():
                spectrum = measure_spectrum(noise.reshape(-1, *sides).clip(-4, 4)).astype(np.float32)
        if np.isnan(change[in_tissue]).all():
            return self.shared
        typical = float(np.nanmedian(change[in_tissue]))
        # Noise is about as strong in the two lowest bands. Anatomy is not, and few volumes may leave some in all.
        slope = max(row[0] / row[1] for row in spectrum if row[1])
        if typical < _COPIES:
            return None
        if slope > (_STEEPEST if len(chosen) >= _MANY else _STEEPEST_OF_FEW):
            return replace(self.shared, levels=self.shared.levels * np.float32(min(typical, 1)))

        from scipy.ndimage import median_filter  # slow to import

        change = median_filter(np.nan_to_num(change, nan=typical).reshape(*map(len, starts)), 3, mode="nearest")
        centres = tuple(first + (side - 1) / 2 for first, side in zip(starts, sides, strict=True))
        refined = even_out(self.shared.levels * Noise(change, centres).sigma(self.grid))
        return replace(self.shared, levels=refined, spectrum=spectrum)


def _robust_variance(values: np.ndarray) -> float:
    squares = values**2
    return float(np.minimum(squares, 20 * np.median(squares)).mean())


def _snap(levels: np.ndarray) -> np.ndarray:
    """Levels that differ by no more than their errors become one, the largest such group first."""
    logs, left = np.log(levels), np.ones(len(levels), bool)
    while left.any():
        near = (np.abs(logs[left, None] - logs) < _SAME_LEVEL) & left
        group = near[near.sum(1).argmax()]
        logs[group], left[group] = np.median(logs[group]), False
    return np.exp(logs)
