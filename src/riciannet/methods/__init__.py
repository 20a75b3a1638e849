"""The denoising methods behind one interface, and the noise estimate that they share."""

from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np

from riciannet.errors import InputError
from riciannet.methods.compact import CompactMethod
from riciannet.methods.paper.network import PaperFilter
from riciannet.methods.paper.slicewise import SlicewiseMethod
from riciannet.methods.paper.unlm import unlm
from riciannet.noise.estimate import Noise
from riciannet.runtime.graph import DEVICES
from riciannet.runtime.model_file import ModelFile, find_model
from riciannet.runtime.workers import Workers
from riciannet.volume import Volume

_BASELINES = ("unlm", "bm3d-nide-vst")
METHODS = ("default", "fast", "paper", *_BASELINES)


class Method(Protocol):
    @property
    def digest(self) -> str | None:
        """That of its model file, if it has one."""

    def __call__(self, volume: Volume, noise: Noise, keep_bias: bool, out: np.ndarray, workers: Workers) -> None:
        """Add the result, as a share of the volume's peak, to `out`. Its value at missing voxels does not matter."""


def load_method(name: str | Path, device: str = "cpu") -> Method:
    """A method by its name, or a model by its path."""
    if device not in DEVICES:
        raise InputError(f"the device must be {' or '.join(DEVICES)}, not {device!r}")
    if device != "cpu" and name in _BASELINES:
        raise InputError(f"the method '{name}' runs only on the device 'cpu'")
    match name:
        case "default" | "fast":
            return _load_model(find_model("default"), name, device, ())
        case "paper":
            return _load_model(find_model("paper"), "default", device, ())
        case "unlm":
            return SlicewiseMethod(unlm)
        case "bm3d-nide-vst":
            from riciannet.methods.paper.bm3d import bm3d_nide_vst  # SciPy is slow to import

            return SlicewiseMethod(bm3d_nide_vst)
    path = Path(name)
    if not path.is_file():
        raise InputError(f"the method '{name}' is neither one of {', '.join(METHODS)} nor a model file")
    status = path.stat()
    return _load_model(path.resolve(), "default", device, (status.st_mtime_ns, status.st_size, status.st_ino))


@lru_cache(maxsize=4)
def _load_model(path: Path, name: str, device: str, revision: tuple[int, ...]) -> Method:
    """`revision` keeps the cache from serving a file that has since been replaced."""
    model = ModelFile.load(path, "compact", "paper")
    if model.network == "compact":
        return CompactMethod(model, name, device)
    return SlicewiseMethod(PaperFilter(model, device), model.digest)
