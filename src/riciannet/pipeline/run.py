"""Taking a scan through the checks, the noise estimate and a method."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

import numpy as np

from riciannet.errors import InputError, NotMagnitudeError, blame
from riciannet.methods import Method
from riciannet.methods.series import Member
from riciannet.noise import estimate, with_sigma
from riciannet.noise.description import Noise
from riciannet.noise.estimator import Estimator
from riciannet.pipeline.arrangement import MIN_SIDE, Arrangement, volume_at
from riciannet.pipeline.magnitude import require_magnitude
from riciannet.pipeline.phase import PhaseScale, denoise_complex
from riciannet.pipeline.restore import restore
from riciannet.pipeline.summary import NoiseSummary, summarise
from riciannet.runtime.workers import Workers, single_threaded_blas
from riciannet.scan import Scan
from riciannet.volume import Volume, occupied_planes

Index = tuple[int, ...]

_ESTIMATE_SHARE = 0.08  # of the time
_SMALL_VOXELS = 380_000  # threads take such volumes whole, and share the tiles of larger ones
_MAP_SLICES = 16


@dataclass(frozen=True)
class Request:
    """The checked arguments of `analyse`. Arrays are on the scan's grid."""

    method: Method | None
    estimator: Estimator
    sigma: np.ndarray | None  # a number, one for each volume, or a map
    mask: np.ndarray | None
    phase: np.ndarray | None
    coils: float | None  # 0 for Gaussian noise; None to find them
    keep_bias: bool
    strength: float
    separately: bool
    sigma_map: bool
    skip_others: bool


class Pipeline:
    """`run` fills in `image`, `sigma` and `phase`, where they were asked for."""

    def __init__(self, scan: Scan, request: Request) -> None:
        self.voxels, self.request, self.mask = scan.voxels, request, request.mask
        if sorted((*self.voxels.shape, 1)[:3])[1] < MIN_SIDE:
            raise InputError(f"the shape {self.voxels.shape} is too small: slices need {MIN_SIDE}×{MIN_SIDE} pixels")
        if (sigma := request.sigma) is not None and sigma.ndim > 1 and not sigma.all():
            # There is nothing to remove where σ is zero.
            self.mask = sigma != 0 if self.mask is None else (self.mask.T & (sigma != 0).T).T
        self.indices: list[Index] = list(np.ndindex(scan.voxels.shape[3:]))

        # Only the box around the data is worked on, as the thin stack or single slice that it may be.
        occupied = self._occupied()
        self.arrangement = Arrangement.of(tuple(map(len, occupied_planes(occupied))), scan.voxel_size, scan.affine)
        self.box = tuple(slice(kept[0], kept[-1] + 1) for kept in occupied_planes(self.arrangement.view(occupied, ())))

        self.image = _zeros_like(self.voxels) if request.method else None
        self.sigma = _zeros_like(self.voxels) if request.sigma_map else None
        self.phase = request.phase.copy("K") if request.method and request.phase is not None else None
        self.phase_scale = None if self.phase is None else PhaseScale.of(self.phase)

    def run(self, workers: Workers) -> list[NoiseSummary]:
        skipped = self._check()
        groups = [[index] for index in self.indices] if self.request.separately else [self.indices]
        small = len(groups) > 1 and self.voxels.size <= _SMALL_VOXELS * len(groups)
        inner = workers.part(1 / len(groups), 1 if small else None)
        done = Workers(workers.threads if small else 1).map(
            lambda group: self._run_group(group, skipped, inner), groups
        )
        with single_threaded_blas:
            return [summary for summaries in done for summary in summaries]

    def _occupied(self) -> np.ndarray:
        occupied = np.zeros((*self.voxels.shape, 1)[:3], bool, _order(self.voxels))
        for index in self.indices:
            volume = volume_at(self.voxels, index)
            inside = True if self.mask is None else volume_at(self.mask, index)
            occupied |= np.isfinite(volume) & (volume != 0) & inside
        return occupied if occupied.any() else ~occupied

    def _check(self) -> dict[Index, str]:
        """Check every volume before any work. Return the cause for each that is to be skipped."""
        causes = {}
        for index in self.indices:
            try:
                with self._naming([index]):
                    require_magnitude(self._part(self.voxels, index), self._mask(index), self.request.coils == 0)
            except NotMagnitudeError as error:
                causes[index] = str(error)
        if causes and (not self.request.skip_others or len(causes) == len(self.indices)):
            raise NotMagnitudeError(next(iter(causes.values())))
        return causes

    def _run_group(self, group: list[Index], skipped: dict[Index, str], workers: Workers) -> list[NoiseSummary]:
        def prepare(index: Index) -> Volume:
            voxels = self._part(self.voxels, index)
            mask = np.zeros(voxels.shape, bool) if index in skipped else self._mask(index)
            return Volume.prepare(voxels, mask, self.arrangement.thickness)

        volumes = dict(zip(group, workers.part(0).map(prepare, group), strict=True))
        noisy = [index for index in group if volumes[index].peak and np.any(self._given_sigma(index) != 0)]
        share = _ESTIMATE_SHARE if self.request.method else 1
        with self._naming(group):
            noises, together = self._find_noise({index: volumes[index] for index in noisy}, workers.part(share))
            if self.image is not None:
                for index in group:
                    out = self.arrangement.view(self.image, index)
                    if index not in noises or out[self.box].size < out.size:
                        out[...] = self.arrangement.view(self.voxels, index)
                        out[self.box][: len(out) * (index in noises)] = 0
                parts = [noisy] if together else [[index] for index in noisy]
                for part in parts:
                    series = [Member(volumes[index], noises[index], self._part(self.image, index)) for index in part]
                    self._denoise(part, series, workers.part((1 - share) / len(parts)))
        if not noisy:
            workers.advance()
        for index, noise in noises.items() if self.sigma is not None else ():
            self._fill_map(index, noise, volumes[index].peak)
        axes = np.argsort(self.arrangement.axes)[: self.voxels.ndim]
        return list(
            workers.part(0).map(
                lambda index: summarise(volumes[index], noises.get(index), axes, skipped.get(index)), group
            )
        )

    def _find_noise(self, volumes: dict[Index, Volume], workers: Workers) -> tuple[dict[Index, Noise], bool]:
        request = self.request
        found = estimate(list(volumes.values()), request.coils, request.estimator, workers) if volumes else ([], False)
        if found is None and request.sigma is None:
            raise InputError("too few voxels lie together to tell noise from detail: widen the mask, or give sigma")
        noises = dict(zip(volumes, found[0], strict=True)) if found else {}
        for index, volume in volumes.items():
            if (sigma := self._given_sigma(index)) is not None:
                noises[index] = with_sigma(noises.get(index), sigma, volume, request.coils)
        return noises, not found or found[1]

    def _denoise(self, indices: list[Index], series: Sequence[Member], workers: Workers) -> None:
        request = self.request
        assert request.method
        if self.phase is None or self.phase_scale is None:
            request.method(series, request.keep_bias, workers)
        else:
            phases = [self._part(self.phase, index) for index in indices]
            denoise_complex(request.method, series, phases, self.phase_scale, request.keep_bias, workers)
        list(workers.part(0).map(lambda member: restore(member, request.keep_bias, request.strength), series))

    def _fill_map(self, index: Index, noise: Noise, peak: float) -> None:
        assert self.sigma is not None
        out = self.arrangement.view(self.sigma, index)
        spans = [slice(-span.start, size - span.start) for span, size in zip(self.box, out.shape, strict=True)]
        for start in range(0, len(out), _MAP_SLICES):
            slab = out[start : start + _MAP_SLICES]
            first = spans[0].start + start
            np.multiply(noise.sigma((slice(first, first + len(slab)), *spans[1:])), peak, out=slab)

    def _part(self, array: np.ndarray, index: Index) -> np.ndarray:
        return self.arrangement.view(array, index)[self.box]

    def _mask(self, index: Index) -> np.ndarray | None:
        return None if self.mask is None else self._part(self.mask, index)

    def _given_sigma(self, index: Index) -> np.ndarray | None:
        if (sigma := self.request.sigma) is None or not sigma.ndim:
            return sigma
        return np.asarray(sigma[sum(index)]) if sigma.ndim == 1 else self._part(sigma, index)

    def _naming(self, group: list[Index]) -> AbstractContextManager[None]:
        return blame(f"volume {sum(group[0])}") if len(group) == 1 < len(self.indices) else nullcontext()


def _order(voxels: np.ndarray) -> Literal["C", "F"]:
    return "C" if voxels.flags.c_contiguous else "F"


def _zeros_like(voxels: np.ndarray) -> np.ndarray:
    """Unlike NumPy's, these take no memory until they are written."""
    return np.zeros(voxels.shape, np.float32, _order(voxels))
