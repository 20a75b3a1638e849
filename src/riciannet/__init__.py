"""Blind denoising of magnitude MRI."""

import os
from typing import TYPE_CHECKING, Any

from riciannet.errors import InputError

if TYPE_CHECKING:
    from riciannet.api import NoiseSummary, Result, analyse, denoise, estimate_noise

# ONNX Runtime otherwise stores a device ID in the home folder and sends events. It reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.1.0"
__all__ = ["InputError", "NoiseSummary", "Result", "analyse", "denoise", "estimate_noise"]


def __getattr__(name: str) -> Any:
    # Loaded on first use: `--help` must be instant, and training must not need nibabel or ONNX Runtime.
    if name not in __all__:
        raise AttributeError(f"module 'riciannet' has no attribute '{name}'")
    from riciannet import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
