"""The model file: a zip archive that holds only data.

manifest.json   format version, kind of network, the recipe of each training run, and data credits
weights.npz     the parameters by name
NAME.onnx       each graph that can be run; it takes the parameters that the manifest lists for it as external data
"""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from riciannet.atomic import atomic_path
from riciannet.errors import InputError

FORMAT_VERSION = 1
MAX_BYTES = 2**30  # unpacked
SHIPPED = Path(__file__).parents[1] / "weights"


def find_model(name: str) -> Path:
    """The file of a shipped model's name. Any other name is a path."""
    return SHIPPED / f"{name}.rnet" if name in ("default", "estimator", "paper") else Path(name)


@dataclass(frozen=True)
class ModelFile:
    network: str
    runs: list[dict[str, Any]]  # oldest first, each with its recipe, steps, minutes and image names
    credits: list[str]
    weights: dict[str, np.ndarray]
    graphs: dict[str, bytes]
    parameters: dict[str, list[str]]  # the names of the weights that each graph takes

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
        """Read a file that must hold one of the given kinds of network."""
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                    raise InputError(f"{path}: a model file holds at most {MAX_BYTES >> 30} GiB")
                manifest = json.loads(archive.read("manifest.json"))
                if manifest["format_version"] > FORMAT_VERSION:
                    raise InputError(f"{path}: model format {manifest['format_version']} needs a newer riciannet")
                if (network := manifest["network"]) not in networks:
                    raise InputError(f"{path}: holds the {network} network, not the {' or the '.join(networks)} one")
                weights = dict(np.load(io.BytesIO(archive.read("weights.npz")), allow_pickle=False))
                graphs = {name[:-5]: archive.read(name) for name in archive.namelist() if name.endswith(".onnx")}
                return cls(network, manifest["runs"], manifest["credits"], weights, graphs, manifest["parameters"])
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not a riciannet model file, or a damaged one ({error})") from error
