"""The denoising methods, behind one signature."""

from functools import lru_cache
from pathlib import Path
from typing import Protocol

from riciannet.errors import InputError
from riciannet.methods.network import NetworkMethod
from riciannet.methods.paper.network import PaperFilter
from riciannet.methods.paper.slicewise import SlicewiseMethod
from riciannet.methods.paper.unlm import unlm
from riciannet.methods.series import Series
from riciannet.runtime.graph import DEVICES
from riciannet.runtime.model_file import ModelFile, find_model, revision
from riciannet.runtime.workers import Workers

_BASELINES = ("unlm", "bm3d-nide-vst")
METHODS = ("default", "fast", "paper", *_BASELINES)


class Method(Protocol):
    @property
    def digest(self) -> str | None:
        """That of its model file, if it has one."""

    def __call__(self, series: Series, keep_bias: bool, workers: Workers) -> None:
        """Add each volume's result to its `out`. Its value at missing voxels does not matter."""


def load_method(name: str | Path, device: str = "cpu") -> Method:
    """A method by its name, or a model by its path."""
    if device not in DEVICES:
        raise InputError(f"the device must be {' or '.join(DEVICES)}, not {device!r}")
    if device != "cpu" and name in _BASELINES:
        raise InputError(f"the method '{name}' runs only on the device 'cpu'")
    match name:
        case "default" | "fast":
            return _load_model(*revision(find_model("default")), name, device)
        case "paper":
            return _load_model(*revision(find_model("paper")), "default", device)
        case "unlm":
            return SlicewiseMethod(unlm)
        case "bm3d-nide-vst":
            from riciannet.methods.paper.bm3d import bm3d_nide_vst  # SciPy is slow to import

            return SlicewiseMethod(bm3d_nide_vst)
    path = Path(name)
    if not path.is_file():
        raise InputError(f"the method '{name}' is neither one of {', '.join(METHODS)} nor a model file")
    return _load_model(*revision(path), "default", device)


@lru_cache(maxsize=4)
def _load_model(path: Path, _: object, name: str, device: str) -> Method:
    model = ModelFile.load(path)
    if name not in model.tilings:
        raise InputError(f"{path}: holds the {model.network} network, which is no denoiser")
    if (tiling := model.tilings[name]).axes == 3:
        return NetworkMethod(model, name, device)
    return SlicewiseMethod(PaperFilter(model, device), tiling, model.digest)
