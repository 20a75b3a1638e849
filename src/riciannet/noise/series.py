"""One estimate for a series: a shared map, correlation and floor, and a level for each volume."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riciannet.noise.description import Noise
from riciannet.noise.estimator import Estimator
from riciannet.physics.components import combine, principal_components, sample_voxels
from riciannet.physics.layout import mean_nearby
from riciannet.physics.noise import variance_at
from riciannet.physics.tissue import find_tissue
from riciannet.runtime.workers import Workers
from riciannet.volume import Volume

_STEP = 4  # voxels between the levels of the shared map
_GROUP = 32  # volumes that are compared at a time
_SLAB_VOXELS = 2**17
_SAME_LEVEL = 0.12  # in log σ
_COPIES = 0.15  # of the noise that single volumes show: less between them means that they share it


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
        shared = self._from_weak_components(levels)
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

    def _from_weak_components(self, levels: np.ndarray) -> Noise | None:
        """Anatomy cancels in the weak principal components, so the estimator sees their noise far better."""
        chosen = np.unique(np.linspace(0, len(levels) - 1, _GROUP).round().astype(int)).tolist()
        sigma, coils = self.shared.sigma(self.whole), self.shared.coils
        valid = np.stack([self.volumes[number].valid for number in chosen]).sum(0, np.uint8) > len(chosen) // 2

        def scaled(number: int) -> tuple[np.ndarray, np.ndarray]:
            """In units of its typical fluctuation, and its variance in these."""
            volume = self.volumes[number]
            image = volume.read(...)[0] * np.float32(volume.peak / levels[number]) / sigma
            variance = variance_at(mean_nearby(image), coils)
            typical = variance.mean(where=self.tissue)
            return image / np.sqrt(typical), variance / typical * volume.valid

        workers = self.workers.part(0)
        images, variances = map(np.stack, zip(*workers.map(scaled, chosen), strict=True))
        basis = principal_components(images[:, self.tissue])[1]
        # Not the very weakest, which a copy or a volume computed from others would empty.
        basis = basis[::-1][len(basis) // 8 :][: min(max(len(basis) // 4, 1), 3)]
        components = combine(basis, images) * sigma / np.sqrt(combine(basis**2, variances).clip(0.1))

        def examine(component: np.ndarray) -> Noise | None:
            volume = Volume.prepare(component, valid, self.volumes[0].thickness)
            survey = self.estimator.survey(volume, Workers()) if volume.peak else None
            noise = survey.noise(0) if survey else None
            return noise and replace(noise, levels=noise.sigma(self.grid) * np.float32(volume.peak))

        found = [noise for noise in workers.map(examine, components) if noise]
        if not found:
            return None
        refined = np.mean([noise.levels for noise in found], 0)
        change = refined / self.shared.levels
        if self._typical(change) < _COPIES:
            return None
        if coils > 1:  # the floor was seen directly, and stays where it is
            coils = max(coils / float(np.median(change)) ** 2, 1)
        return Noise(refined, self.shared.centres, np.mean([noise.spectrum for noise in found], 0), coils)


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
