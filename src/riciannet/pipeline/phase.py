"""Using the phase: without a smooth phase, the real part holds the signal under Gaussian noise that has no floor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from riciannet.methods import Method
from riciannet.methods.series import Member, Series
from riciannet.physics.layout import mean_nearby
from riciannet.physics.noise import expected_magnitude
from riciannet.physics.spectrum import neighbour_correlation
from riciannet.physics.tissue import find_tissue
from riciannet.runtime.workers import Workers
from riciannet.volume import Volume

_WIDTHS = 0.7, 1.0, 1.5, 2.2, 3.3, 5.0  # of the smoothing, in pixels
_STRONG = 2.0, 4.0  # the SNR over which the magnitude takes the real part's place
_TRIAL_PIXELS = 40_000
_FAIR_NOISE = 0.7, 1.6  # of the imaginary part, in σ


@dataclass(frozen=True)
class PhaseScale:
    lowest: float
    turn: float

    @classmethod
    def of(cls, phase: np.ndarray) -> "PhaseScale":
        """Radians, or else a scanner's units, whose range is one turn."""
        known = np.isfinite(phase)
        low, high = float(phase.min(where=known, initial=np.inf)), float(phase.max(where=known, initial=-np.inf))
        if not low < high:
            return cls(-np.pi, 2 * np.pi)
        if max(-low, high, high - low) < 2 * np.pi + 0.01:
            return cls(float(np.clip(-np.pi if high < np.pi + 0.01 else 0, high - 2 * np.pi, low)), 2 * np.pi)
        return cls(low, high - low + (low.is_integer() and high.is_integer()))


def denoise_complex(
    method: Method, series: Series, phases: Sequence[np.ndarray], scale: PhaseScale, keep_bias: bool, workers: Workers
) -> None:
    """Do what `method` does, and denoise `phases` in place."""
    per_radian = np.float32(scale.turn / (2 * np.pi))

    def split(number: int) -> tuple[Member, Member, np.ndarray, float]:
        volume, noise, _ = series[number]
        valid = volume.valid & np.isfinite(phases[number])
        image = volume.read(...)[0]
        angle = np.where(valid, phases[number], 0) / per_radian
        signal = np.where(valid, image * _phasor(angle), 0)
        signal *= _smooth_phasor(signal, float(neighbour_correlation(noise.spectrum)[1:].max())).conj()
        tissue = find_tissue(image, volume.valid)
        sigma = noise.sigma(tuple(slice(0, size) for size in image.shape))
        spread = 1.4826 * float(np.median(np.abs(signal.imag / sigma)[tissue]))
        # A strong signal's magnitude has next to no floor, and is spared the errors of the smooth phase.
        nearby = mean_nearby(image)
        excess = image - sigma**2 / (2 * np.maximum(nearby, sigma)) - signal.real
        real, imaginary = (
            Member(Volume(part, valid, 1.0, np.inf, volume.thickness), replace(noise, coils=0), np.zeros_like(image))
            for part in (signal.real + _magnitude_share(nearby, sigma) * excess, signal.imag.copy())
        )
        return real, imaginary, signal.real.copy(), spread

    reals, imaginaries, givens, spreads = zip(*workers.part(0).map(split, range(len(series))), strict=True)
    # A phase that was filtered, made up or wrongly paired does not have the magnitude's noise, and tells nothing of it.
    spread = float(np.median(spreads))
    fair = _FAIR_NOISE[0] < spread < _FAIR_NOISE[1] and series[0].noise.coils < 1.5
    if spread < _FAIR_NOISE[0]:
        imaginaries = tuple(
            one._replace(noise=replace(one.noise, scale=one.noise.scale * spread)) for one in imaginaries
        )
    method(reals if fair else series, keep_bias, workers.part(0.5))
    method(imaginaries, True, workers.part(0.5))

    for (volume, noise, out), real, imaginary, given, phase in zip(
        series, reals, imaginaries, givens, phases, strict=True
    ):
        valid, along = real.volume.valid, given
        if fair:
            image, sigma = volume.read(...)[0], noise.sigma(tuple(slice(0, size) for size in out.shape))
            magnitude = np.hypot(real.out, np.sqrt(1 - _magnitude_share(mean_nearby(image), sigma)) * imaginary.out)
            out += np.where(valid, expected_magnitude(magnitude, sigma, noise.coils) if keep_bias else magnitude, image)
            along = given + real.out - real.volume.voxels
        turned = phase + per_radian * (np.arctan2(imaginary.out, along) - np.arctan2(imaginary.volume.voxels, given))
        np.copyto(phase, (turned - scale.lowest) % scale.turn + scale.lowest, where=valid)


def _magnitude_share(nearby: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    return ((nearby / sigma - _STRONG[0]) / (_STRONG[1] - _STRONG[0])).clip(0, 1)


def _phasor(angle: np.ndarray) -> np.ndarray:
    return (np.cos(angle) + 1j * np.sin(angle)).astype(np.complex64)


def _smooth_phasor(signal: np.ndarray, correlation: float) -> np.ndarray:
    """Each pixel's phase as the others of its slice predict it, so that it does not follow that pixel's own noise."""
    from scipy.ndimage import correlate1d  # slow to import

    # An echo off the centre of k-space gives a steep ramp, which smoothing would cancel.
    down = np.angle(np.vdot(signal[:, :-1], signal[:, 1:])) * np.arange(signal.shape[1])
    right = np.angle(np.vdot(signal[:, :, :-1], signal[:, :, 1:])) * np.arange(signal.shape[2])
    ramp = _phasor(down[:, None] + right)
    level = signal * ramp.conj()
    hole = int(correlation > 0.35)  # correlated neighbours share its noise too

    def predict(slices: np.ndarray, width: float) -> np.ndarray:
        def blur(reach: int) -> np.ndarray:
            taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
            return correlate1d(correlate1d(slices, taps, 1, mode="constant"), taps, 2, mode="constant")

        around = blur(round(2.5 * width)) - (blur(hole) if hole else slices)
        size = np.abs(around)
        return np.divide(around, size, out=np.ones_like(around), where=size > 1e-20)

    step = 1 + level.size // _TRIAL_PIXELS
    trial = level[min(step, len(level)) // 2 :: step]
    return ramp * predict(level, max(_WIDTHS, key=lambda width: np.vdot(predict(trial, width), trial).real))
