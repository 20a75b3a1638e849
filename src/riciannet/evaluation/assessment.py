"""Judging every volume of a result by what its input shows, and not by what the run assumed."""

from functools import cached_property
from typing import Any

import numpy as np

from riciannet.api import Result, analyse
from riciannet.errors import InputError
from riciannet.evaluation.residual import examine
from riciannet.evaluation.verdict import FAULTS, Verdict, judge
from riciannet.physics.tissue import find_tissue
from riciannet.pipeline.arrangement import Arrangement
from riciannet.scan import Scan
from riciannet.volume import Volume

_LEAST_AIR = 0.02  # of the voxels
_SAMPLE_SLICES = 8
_MOST_SIGMA_RATIO = 1.5


class Assessment:
    """Of the `result` that `analyse` gave for `scan` under `options`, with its map of σ."""

    def __init__(self, scan: Scan, result: Result, options: dict[str, Any]) -> None:
        self.scan, self.result, self.options = scan, result, options
        self.arrangement = Arrangement.of(scan.voxels.shape, scan.voxel_size, scan.affine)
        self.indices = list(np.ndindex(scan.voxels.shape[3:]))
        self.sigma_given = options.get("sigma") is not None
        # A given σ would excuse the damage that it does, so the residual is held to the noise that the image shows.
        found = self._estimate() if self.sigma_given else result
        self.estimated, self.found = found is not None, found or result

    @cached_property
    def disputed(self) -> int | None:
        """The volume whose given σ is furthest from the one that it shows, if that is too far."""
        ratios = {
            number: max(used.sigma, found.sigma) / max(min(used.sigma, found.sigma), 1e-30)
            for number, (used, found) in enumerate(zip(self.result.noise, self.found.noise, strict=True))
        }
        worst = max(ratios, key=lambda number: ratios[number])
        return worst if ratios[worst] > _MOST_SIGMA_RATIO else None

    @property
    def confirmed(self) -> bool:
        """Whether the image bears out the σ that was used."""
        return self.estimated and self.disputed is None

    @cached_property
    def verdicts(self) -> dict[int, Verdict]:
        """By the volume's number. Volumes that are no magnitudes were left as they are, and get none."""
        return {number: self._judge(number) for number, noise in enumerate(self.result.noise) if not noise.skipped}

    @property
    def faults(self) -> list[str]:
        return [fault for fault in FAULTS if any(fault in verdict.faults for verdict in self.verdicts.values())]

    def view(self, array: np.ndarray, number: int) -> np.ndarray:
        """One volume of an array on the scan's grid, slices first."""
        return self.arrangement.view(array, self.indices[number])

    def valid(self, number: int) -> np.ndarray:
        """The voxels of a volume that were to be denoised."""
        noisy = self.view(self.scan.voxels, number)
        inside = np.ones(noisy.shape, bool)
        for given in (self.options.get("mask"), self.options.get("sigma")):
            if isinstance(given, np.ndarray) and given.ndim > 1:
                inside &= np.abs(self.view(given, number)) > 0
        return Volume.prepare(noisy, inside, self.arrangement.thickness).valid

    def coils(self, number: int) -> float:
        """The number of coils whose floor the output may rightly lack."""
        if self.options.get("keep_bias"):
            return 0.0
        return min(self.result.noise[number].coils, self.most_coils)

    @cached_property
    def most_coils(self) -> float:
        """The highest floor that the image bears out. Even tissue looks like a floor, so it takes air to show one."""
        number = int(np.argmax([noise.snr for noise in self.found.noise]))
        noisy, sigma = (self.view(scan.voxels, number) for scan in (self.scan, self.found.sigma))
        noisy, sigma = (volume[:: 1 + len(volume) // _SAMPLE_SLICES] for volume in (noisy, sigma))
        known = np.isfinite(noisy) & (noisy != 0) & (sigma > 0)
        dark = known & ~find_tissue(noisy, known)
        if np.count_nonzero(dark) <= _LEAST_AIR * np.count_nonzero(known):
            if not known.any() or not str(self.options.get("noise_model")).isdigit():
                return 1.0
            dark = known  # the user vouches for the coils, whose floor still cannot lie above the image
        return max(float(np.median(noisy[dark] / sigma[dark])) ** 2 / 2 + 0.5, 1.0)

    def _estimate(self) -> Result | None:
        blind: dict[str, Any] = self.options | {"sigma": None, "method": None}
        try:
            return analyse(self.scan, **blind, sigma_map=True, skip_others=True)
        except InputError:  # the image cannot tell its noise, which is why σ was given
            return None

    def _judge(self, number: int) -> Verdict:
        noisy, denoised, sigma = (
            self.view(scan.voxels, number) for scan in (self.scan, self.result.image, self.found.sigma)
        )
        valid = self.valid(number)
        residual = examine(noisy, denoised, sigma, valid, find_tissue(noisy, valid), self.coils(number))
        correlation = [(*self.found.noise[number].correlation, 0.0)[axis] for axis in self.arrangement.axes[1:]]
        return judge(residual, noisy.shape, correlation, self.options.get("strength", 1.0))
