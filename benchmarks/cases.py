"""Clean volumes under simulated noise, and their score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from data import load
from measure import TINY

from riciannet.evaluation.metrics import psnr
from riciannet.physics.noise import band_gain, separable
from riciannet.physics.simulation import add_noise, central_gain

T1 = "benchmark/brainweb_t1"


@dataclass
class Case:
    image: str
    percent: float  # σ, of the peak
    slices: tuple[int, int] | None = 78, 102
    coils: int = 1
    band: float = 1.0  # the part of k-space that is acquired along each axis of a slice
    unevenness: float = 1.0  # σ in the middle of a slice, over that at its rim

    @cached_property
    def source(self):
        return load(self.image)

    @property
    def voxel_size(self):
        return self.source[1]

    @property
    def peak(self):
        return 255.0 if "brainweb" in self.image else float(np.quantile(self.source[0], 0.999))

    @cached_property
    def gain(self):
        """Of k-space in a slice."""
        return separable([band_gain(np.fft.fftfreq(size), self.band) for size in self.source[0].shape[:2]])[..., None]

    @cached_property
    def clean(self):
        volume = self.source[0] if TINY or not self.slices else self.source[0][..., slice(*self.slices)]
        if self.band < 1:
            volume = np.abs(np.fft.ifft2(np.fft.fft2(volume, axes=(0, 1)) * self.gain, axes=(0, 1)).real)
        return volume

    @cached_property
    def sigma(self):
        level = self.percent / 100 * self.peak
        return level * central_gain(self.clean.shape, self.unevenness) if self.unevenness > 1 else level

    @cached_property
    def noisy(self):
        return add_noise(self.clean, self.sigma, coils=self.coils, band=(self.band, self.band, 1))

    @property
    def tissue(self):
        return self.clean > self.peak * 10 / 255

    def score(self, image):
        return psnr(image, self.clean, self.peak, self.tissue)


CASES = {
    **{f"t1-whole-{percent}%": Case(T1, percent, None) for percent in (1, 3, 5, 7, 9)},
    "t1-15%": Case(T1, 15),
    "t2-5%": Case("benchmark/brainweb_t2", 5),
    "pd-5%": Case("benchmark/brainweb_pd", 5),
    "t1-one-slice-5%": Case(T1, 5, (90, 91)),
    "t1-varying-3to9%": Case(T1, 3, unevenness=3),
    "t1-zero-filled-5%": Case(T1, 5, band=0.5),
    "t1-8-coils-4%": Case(T1, 4, coils=8),
    "head-t2-6%": Case("validation/head_t2", 6, (22, 38)),
    "pelvis-t2-8%": Case("validation/pelvis_t2", 8, None),
}
