"""The training images, read from a folder or from the one NumPy file that they are packed into."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any
from zipfile import ZIP_BZIP2, BadZipFile, ZipFile

import numpy as np

from riciannet.errors import InputError
from riciannet.physics.layout import sum_neighbours

_PEAK_LEVEL = 1024  # scans are stored as integers, with their 99.9th percentile here
_PACKED_STEP = 1.45


@dataclass(frozen=True)
class TrainingImage:
    """A label map (uint8) or a scan (int16), with its thickest axis first."""

    name: str
    voxels: np.ndarray
    spacing: tuple[float, ...]
    own_noise: float = 0.0  # as a share of the peak

    @property
    def is_labels(self) -> bool:
        return self.voxels.dtype == np.uint8

    @property
    def peak(self) -> float:
        return 1.0 if self.is_labels else _PEAK_LEVEL


def load_images(source: Path) -> tuple[list[TrainingImage], list[TrainingImage]]:
    """The training and the validation images of a folder or a packed file.

    A folder with `train/` in it gives only that and `validation/`, so that test data beside them stays unseen.
    """
    if source.is_file():
        return _unpack(source)
    if not source.is_dir():
        raise InputError(f"{source}: no such file or folder")
    validation = _find(source / "validation")
    folder = source / "train" if (source / "train").is_dir() else source
    training = [path for path in _find(folder) if path not in validation]
    if not training:
        raise InputError(f"{folder}: it holds no NIfTI images to train on")
    return [_read_image(path) for path in training], [_read_image(path) for path in validation]


def pack_images(training: list[TrainingImage], validation: list[TrainingImage], path: Path) -> None:
    """Scans are rounded to steps of about their own noise, which adds a sixth to its variance and halves the file."""
    index = []
    with ZipFile(path, "w", ZIP_BZIP2) as archive:
        for number, image in enumerate(training + validation):
            step = max(1, round(_PACKED_STEP * image.own_noise * _PEAK_LEVEL))
            own_noise = math.hypot(image.own_noise, (step > 1) * step / _PEAK_LEVEL / 12**0.5)
            index.append({"name": image.name, "spacing": image.spacing, "own_noise": own_noise, "step": step})
            levels = image.voxels if image.is_labels else (image.voxels / step).round().astype(np.int16)
            with archive.open(f"arr_{number}.npy", "w") as file:
                np.save(file, levels if image.is_labels else np.diff(levels, prepend=np.int16(0)))
        with archive.open("index.npy", "w") as file:
            np.save(file, json.dumps([index[: len(training)], index[len(training) :]]))


def _unpack(path: Path) -> tuple[list[TrainingImage], list[TrainingImage]]:
    def read(number: int, entry: dict[str, Any]) -> TrainingImage:
        stored = packed[f"arr_{number}"]
        voxels = stored if stored.dtype == np.uint8 else stored.cumsum(-1, np.int16) * entry["step"]
        return TrainingImage(entry["name"], voxels, tuple(entry["spacing"]), entry["own_noise"])

    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as packed, ThreadPoolExecutor() as pool:
            training, validation = json.loads(str(packed["index"]))
            images = list(pool.map(read, count(), training + validation))
            return images[: len(training)], images[len(training) :]
    except (BadZipFile, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a folder, nor a file from this version of 'riciannet pack'") from error


def _find(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("[!.]*") if path.name.lower().endswith((".nii", ".nii.gz")))


def _read_image(path: Path) -> TrainingImage:
    from riciannet.io import read_scan  # a packed file needs no nibabel

    scan = read_scan(path)
    if math.prod(scan.voxels.shape[3:]) > 1:
        raise InputError(f"{path}: a training image is one volume, not a series")
    volume = scan.voxels.reshape((*scan.voxels.shape, 1)[:3])
    order = sorted(range(3), key=lambda axis: (volume.shape[axis] == 1, scan.voxel_size[axis], axis), reverse=True)
    voxels = np.nan_to_num(volume.transpose(order), posinf=0).clip(0)
    spacing = tuple(scan.voxel_size[axis] for axis in order)
    if not voxels.any() or min(voxels.shape[1:]) < 8:
        raise InputError(f"{path}: the image is empty, or its slices are smaller than 8×8 pixels")
    name = path.name[: path.name.lower().rindex(".nii")]
    if name.endswith("_labels"):
        if voxels.max() > 255:
            raise InputError(f"{path}: labels must be from 0 to 255")
        return TrainingImage(name, voxels.round().astype(np.uint8, order="C"), spacing)
    return scan_image(name, voxels, spacing)


def scan_image(name: str, voxels: np.ndarray, spacing: tuple[float, ...]) -> TrainingImage:
    voxels = voxels / np.percentile(voxels[voxels > 0], 99.9)
    own_noise = _own_noise(voxels)
    # The floor of its air is noise, and must not be learned as faint signal.
    above_floor = (sum_neighbours(voxels, (1, 2, 1, 2)) / (81 * own_noise + 1e-9) - 2).clip(0, 1)
    stored = (voxels.clip(0, 4) * above_floor * _PEAK_LEVEL).round().astype(np.int16, order="C")
    return TrainingImage(name, stored, spacing, own_noise)


def _own_noise(voxels: np.ndarray) -> float:
    """Immerkaer's estimate in tissue, which is enough to keep the added noise well above the scan's own."""
    detail = np.diff(np.diff(voxels, 2, axis=1), 2, axis=2) / 6
    return float(1.4826 * np.median(np.abs(detail[voxels[:, 1:-1, 1:-1] > 0.15])))
