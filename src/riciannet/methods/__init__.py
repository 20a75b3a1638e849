"""The denoising methods behind one interface, and the noise estimate that they share."""

from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np

from riciannet.errors import InputError
from riciannet.methods.compact import CompactMethod
from riciannet.methods.noise import Noise
from riciannet.methods.volume import Volume
from riciannet.runtime.model_file import SHIPPED, ModelFile
from riciannet.runtime.workers import Workers

METHODS = ("default", "fast")


class Method(Protocol):
    def __call__(self, volume: Volume, noise: Noise, keep_bias: bool, workers: Workers) -> np.ndarray:
        """The denoised `volume.image`. What it holds at missing voxels does not matter."""


def load_method(name: str | Path) -> Method:
    """A method by its name, or a model by its path."""
    if name in METHODS:
        return _load_model(SHIPPED / "default.rnet", str(name), ())
    path = Path(name)
    if not path.is_file():
        raise InputError(f"the method '{name}' is neither one of {', '.join(METHODS)} nor a model file")
    status = path.stat()
    return _load_model(path.resolve(), "default", (status.st_mtime_ns, status.st_size, status.st_ino))


@lru_cache(maxsize=4)
def _load_model(path: Path, graph: str, revision: tuple[int, ...]) -> Method:
    """`revision` keeps the cache from serving a file that has since been replaced."""
    return CompactMethod(ModelFile.load(path, "compact"), graph)
