"""Methods side by side on one clean image at one level of noise."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from riciannet.api import analyse
from riciannet.errors import InputError
from riciannet.evaluation.metrics import hfen, psnr, ssim
from riciannet.methods import load_method
from riciannet.physics.simulation import add_noise
from riciannet.scan import Scan

_FOREGROUND = 10 / 255  # of the clean image's peak, as in Manjón et al., Medical Image Analysis 2015
_PASSED_ON = ("threads", "noise_model", "strength", "separately", "estimator")


@dataclass(frozen=True)
class Score:
    method: str
    psnr: float
    ssim: float
    hfen: float
    seconds: float


@dataclass(frozen=True)
class Comparison:
    methods: Sequence[str]
    given_sigma: bool = False  # otherwise each method runs blind
    foreground: bool = False  # otherwise scores cover the whole frame, as the paper's do
    seed: int = 0
    threads: int | None = None
    noise_model: str | int = "auto"
    strength: float = 1.0
    separately: bool = False
    estimator: str = "default"

    def run(self, clean: Scan, peak: float, percent: float) -> Iterator[tuple[Score, np.ndarray]]:
        """The score and the image of the noisy input, and then of each method."""
        truth = clean.voxels
        if not np.isfinite(truth).all() or truth.min() == truth.max():
            raise InputError("a clean image must be finite everywhere, and not constant")
        sigma, where = percent / 100 * peak, truth > _FOREGROUND * peak if self.foreground else True
        noisy = clean.with_voxels(add_noise(truth, sigma, seed=self.seed))

        def scored(name: str, image: np.ndarray, seconds: float) -> tuple[Score, np.ndarray]:
            metrics = psnr(image, truth, peak, where), ssim(image, truth, peak, where), hfen(image, truth, where)
            return Score(name, *metrics, seconds), image

        options = {name: getattr(self, name) for name in _PASSED_ON}
        yield scored("noisy", noisy.voxels, 0.0)
        for method in self.methods:
            load_method(method)  # outside the timing
            start = time.perf_counter()
            result = analyse(noisy, sigma=sigma if self.given_sigma else None, method=method, **options)
            yield scored(method, result.image.voxels, time.perf_counter() - start)
