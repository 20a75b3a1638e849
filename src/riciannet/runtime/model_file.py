"""The model file: a zip archive that holds only data.

manifest.json   format version, kind of network, the recipe of each training run, data credits, and how to tile
weights.npz     the parameters by name
NAME.onnx       each graph that can be run; it takes the parameters that the manifest lists for it as external data
"""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from riciannet.atomic import atomic_path
from riciannet.errors import InputError

FORMAT_VERSION = 2
MAX_BYTES = 2**30  # unpacked
SHIPPED = Path(__file__).parents[1] / "weights"


def find_model(name: str) -> Path:
    """The file of a shipped model's name. Any other name is a path."""
    return SHIPPED / f"{name}.rnet" if name in ("default", "estimator", "paper") else Path(name)


@dataclass(frozen=True)
class Tiling:
    """How a denoising graph is run on a large image."""

    overlap: int
    voxels: int  # the most in a tile
    axes: int = 3  # with 2, the graph takes one slice in units of σ

    def __post_init__(self) -> None:
        if (
            self.axes not in (2, 3)
            or self.overlap < 2
            or self.overlap % 2
            or self.voxels < (2 * self.overlap) ** self.axes
        ):
            raise ValueError(f"{self} is impossible")


_FORMAT_1_TILINGS = {
    "compact": {"default": {"overlap": 12, "voxels": 380_000}, "fast": {"overlap": 8, "voxels": 380_000}},
    "paper": {"default": {"overlap": 32, "voxels": 2**16, "axes": 2}},
}


def revision(path: Path) -> tuple[Path, tuple[int, ...]]:
    """A key for a cache, which changes when the file is replaced."""
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    status = path.stat()
    return path.resolve(), (status.st_mtime_ns, status.st_size, status.st_ino)


def current_name(name: str) -> str:
    """Of a graph or a weight: format 1 had other names for the estimator's two parts."""
    part, dot, rest = name.partition(".")
    return {"describer": "encoder", "judge": "aggregator"}.get(part, part) + dot + rest


@dataclass(frozen=True)
class ModelFile:
    network: str
    runs: list[dict[str, Any]]  # oldest first, each with its recipe, steps, minutes and image names
    credits: list[str]
    weights: dict[str, np.ndarray]
    graphs: dict[str, bytes]
    parameters: dict[str, list[str]]  # the names of the weights that each graph takes
    tilings: dict[str, Tiling]  # for the graphs that denoise

    @property
    def digest(self) -> str:
        """SHA-256 of the graphs and weights, which decide every result."""
        graphs = (self.graphs[name] for name in sorted(self.graphs))
        weights = (self.weights[name].tobytes() for name in sorted(self.weights))
        return hashlib.sha256(b"".join([*graphs, *weights])).hexdigest()

    def save(self, path: Path) -> None:
        manifest = {
            "format_version": FORMAT_VERSION,
            "network": self.network,
            "runs": self.runs,
            "credits": self.credits,
            "parameters": self.parameters,
            "tilings": {name: asdict(tiling) for name, tiling in self.tilings.items()},
        }
        weights = io.BytesIO()
        np.savez(weights, **self.weights)  # type: ignore[arg-type]
        with atomic_path(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("manifest.json", json.dumps(manifest, indent=1))
            archive.writestr("weights.npz", weights.getvalue())
            for name, graph in self.graphs.items():
                archive.writestr(f"{name}.onnx", graph)

    @classmethod
    def load(cls, path: Path, *networks: str) -> "ModelFile":
        """Read a file that must hold one of the given kinds of network, if any are given."""
        try:
            with zipfile.ZipFile(path) as archive:
                _check_size(archive, path)
                manifest = json.loads(archive.read("manifest.json"))
                if manifest["format_version"] > FORMAT_VERSION:
                    raise InputError(f"{path}: model format {manifest['format_version']} needs a newer riciannet")
                if (network := manifest["network"]) not in networks and networks:
                    raise InputError(f"{path}: holds the {network} network, not the {' or the '.join(networks)} one")
                with np.load(io.BytesIO(archive.read("weights.npz")), allow_pickle=False) as stored:
                    _check_size(stored.zip, path)
                    weights = dict(stored)
                graphs = {
                    current_name(name[:-5]): archive.read(name) for name in archive.namelist() if name.endswith(".onnx")
                }
                parameters = {current_name(name): names for name, names in manifest["parameters"].items()}
                tables = manifest.get("tilings", _FORMAT_1_TILINGS.get(network, {}))
                tilings = {name: Tiling(**table) for name, table in tables.items()}
                return cls(network, manifest["runs"], manifest["credits"], weights, graphs, parameters, tilings)
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not a riciannet model file, or a damaged one ({error})") from error


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
        raise InputError(f"{path}: a model file holds at most {MAX_BYTES >> 30} GiB")
