"""What a scanner and its software do to a clean patch, in order, each with its probability."""

from riciannet.training.synthesis.acquisition import Artefact
from riciannet.training.synthesis.artefacts.k_space import KSpaceFilter
from riciannet.training.synthesis.artefacts.noise import AirGain, ThermalNoise, UnevenNoise
from riciannet.training.synthesis.artefacts.processing import (
    Baseline,
    Interpolation,
    Mask,
    Rounding,
    Saturation,
    SliceWindows,
)
from riciannet.training.synthesis.artefacts.signal import FaintRegions, FaintTissue, Ghost, Lesions, Signed


def list_artefacts(misleading: bool, signed_share: float) -> list[Artefact]:
    """The estimator must also see `misleading` images, whose floor is not what it seems. The denoiser is told."""
    return [
        FaintRegions(0.06),
        Signed(signed_share),
        Lesions(0.2 if misleading else 0.45),
        FaintTissue(0.05),
        Ghost(0.15),
        UnevenNoise(0.45),
        AirGain(0.4 if misleading else 0.12),
        KSpaceFilter(0.5),
        ThermalNoise(1),
        Interpolation(0.08),
        SliceWindows(0.12),
        Baseline(0.07 * misleading),
        Rounding(0.3),
        Saturation(0.06),
        Mask(0.22),
    ]
