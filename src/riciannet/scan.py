"""The one type that every image becomes: voxels in real units, and where they lie."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from nibabel import orientations

from riciannet.errors import InputError, NotMagnitudeError

MAX_VOXELS = 2**32
MILLIMETRES = {"m": 1e3, "cm": 10.0, "mm": 1.0, "nm": 1e-6} | dict.fromkeys(
    ["um", "µm", "μm", "\\u00B5m", "micron", "microns"], 1e-3
)
SECONDS = {"min": 60.0, "s": 1.0, "sec": 1.0, "ms": 1e-3}
LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])  # and back
LOW_B = 50  # s/mm²: up to here a volume with no direction is the reference
_GRID_TOLERANCE = 0.05  # in voxels


Part = Literal["magnitude", "phase", "real", "imaginary", "derived"]


@dataclass(frozen=True)
class VolumeLabel:
    """What a volume is, as far as its file says. Whatever is no part of an MR signal is 'derived'."""

    part: Part = "magnitude"
    b_value: float | None = None  # s/mm²
    direction: tuple[float, ...] | None = None  # of diffusion weighting, in RAS+; zeros for a trace, None if unknown
    echo_time: float | None = None  # seconds
    reason: str = ""  # how its header, name or sidecar says that it is no magnitude


MAGNITUDE = VolumeLabel()


@dataclass(frozen=True)
class Scan:
    voxels: np.ndarray  # float32; up to three axes of space, then volumes
    voxel_size: tuple[float, ...] = (1.0, 1.0, 1.0)  # mm
    affine: np.ndarray | None = None  # from indices to RAS+ mm, where known
    time_step: float | None = None  # seconds between volumes
    labels: tuple[VolumeLabel, ...] = (MAGNITUDE,)  # one for each volume; a single one is repeated
    phase: np.ndarray | None = None  # float32 radians, if the image is complex; `voxels` is then its magnitude
    picture_type: type | None = None  # the integers that a picture's grey levels were stored in
    sidecar: Callable[[Path], dict[str, Any]] | None = None  # its BIDS fields, given a folder for scratch files
    companions: tuple[Path, ...] = ()  # the gradient files and the sidecar beside its source
    header: Any = None  # the source's own, which only a writer of the same format may use

    def __post_init__(self) -> None:
        if self.affine is not None and not np.isfinite(self.affine).all():
            raise InputError("its affine is not finite")
        if self.time_step is not None and not 0 < self.time_step < math.inf:
            object.__setattr__(self, "time_step", None)
        if len(self.labels) != (count := math.prod(self.voxels.shape[3:])):
            if len(set(self.labels)) != 1:
                raise ValueError(f"{len(self.labels)} labels do not fit {count} volumes")
            object.__setattr__(self, "labels", self.labels[:1] * count)

    @classmethod
    def of(cls, array: Any, *rest: Any, **others: Any) -> "Scan":
        """A scan of any numeric array. A complex one gives a magnitude and a phase."""
        array = np.asarray(array)
        if array.dtype.names == ("real", "imag"):
            array = array["real"] + 1j * array["imag"]
        phase = np.angle(array).astype(np.float32, copy=False) if array.dtype.kind == "c" else None
        return replace(cls(as_voxels(array), *rest, **others), phase=phase)

    @classmethod
    def placed(cls, array: Any, affine: np.ndarray, **others: Any) -> "Scan":
        """A scan whose voxel size is that of its affine."""
        return cls.of(array, checked_sizes(np.linalg.norm(affine[:3, :3], axis=0)), affine, **others)

    @property
    def grid(self) -> np.ndarray:
        """The affine, or else one that has just the voxel size."""
        return np.diag([*self.voxel_size, 1.0]) if self.affine is None else self.affine

    @property
    def volumes(self) -> np.ndarray:
        """The voxels with three axes, or with four if there are several volumes."""
        space, count = (*self.voxels.shape, 1)[:3], math.prod(self.voxels.shape[3:])
        return self.voxels.reshape(space if count == 1 else (*space, count), order="F")

    @property
    def values(self) -> np.ndarray:
        """The voxels, as complex64 if there is a phase."""
        return self.voxels if self.phase is None else (self.voxels * np.exp(1j * self.phase)).astype(np.complex64)

    @property
    def gradients(self) -> np.ndarray | None:
        """For each volume of a diffusion series: b, and the direction in RAS+, or NaN if one is needed but unknown."""
        if all(label.b_value is None for label in self.labels):
            return None
        rows = [(label.b_value or 0, label.direction) for label in self.labels]
        return np.array([(b, *(direction or [np.nan if b > LOW_B else 0] * 3)) for b, direction in rows], float)

    def with_gradients(self, table: np.ndarray) -> "Scan":
        if len(table) != len(self.labels):
            raise InputError(f"its gradient table has {len(table)} rows for {len(self.labels)} volumes")
        labels = (
            replace(label, b_value=b, direction=tuple(direction) if np.isfinite(direction).all() else None)
            for label, (b, *direction) in zip(self.labels, table.tolist(), strict=True)
        )
        return replace(self, labels=tuple(labels))

    def with_voxels(self, voxels: np.ndarray) -> "Scan":
        return replace(self, voxels=voxels, phase=None)

    def with_map(self, values: np.ndarray) -> "Scan":
        """Another quantity on the same grid."""
        return replace(self, voxels=values, labels=(MAGNITUDE,), phase=None, picture_type=None, sidecar=None)

    def on_grid_of(self, other: "Scan") -> np.ndarray:
        """These voxels in `other`'s axis order, as one volume or as many as it has. Another grid is an error."""
        voxels, space = np.atleast_3d(self.voxels), (*other.voxels.shape, 1)[:3]
        if self.affine is not None and other.affine is not None:
            mapping = np.linalg.pinv(other.affine) @ self.affine
            turn = orientations.io_orientation(mapping)
            if np.isnan(turn).any():
                raise InputError("its affine is singular")
            drift = mapping @ orientations.inv_ornt_aff(turn, voxels.shape) - np.eye(4)
            voxels = orientations.apply_orientation(voxels, turn)
            if voxels.shape[:3] == space and np.abs(drift).dot([*np.subtract(space, 1), 1]).max() > _GRID_TOLERANCE:
                raise InputError("it lies on another grid than the image: the shapes agree, but not the affines")
        if voxels.shape[:3] == space and math.prod(voxels.shape[3:]) == 1:
            return voxels.reshape(other.voxels.shape[:3])
        if voxels.shape != other.voxels.shape:
            raise InputError(f"its shape {self.voxels.shape} is not the image's, {other.voxels.shape}")
        return voxels


def checked_sizes(sizes: Any) -> tuple[float, ...]:
    """Three voxel sizes, with 1 for each that is missing or meaningless."""
    return (*(float(size) if 0 < size < np.inf else 1.0 for size in np.abs(sizes)), 1.0, 1.0, 1.0)[:3]


def check_size(shape: tuple[int, ...]) -> None:
    if min(shape, default=1) < 1:
        raise InputError(f"an image of shape {shape} holds no voxels")
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise InputError(f"an image of shape {shape} is past the limit of {MAX_VOXELS:,} voxels")


def as_voxels(array: Any) -> np.ndarray:
    """float32 values of any numeric array. A complex one gives its magnitude."""
    array = np.asarray(array)
    if array.dtype.names in (("R", "G", "B"), ("R", "G", "B", "A")):
        array = as_grey(np.stack([array[name] for name in "RGB"], -1))
    if array.dtype.kind not in "biufc":
        raise InputError(f"the values must be numbers, not {array.dtype}")
    check_size(array.shape)
    try:
        with np.errstate(over="raise"):
            return np.asarray(np.abs(array) if array.dtype.kind == "c" else array, np.float32)
    except FloatingPointError as error:
        raise InputError("the values are too large for float32") from error


def as_grey(channels: np.ndarray) -> np.ndarray:
    """Grey levels from channels along the last axis: grey or RGB, either with or without opacity."""
    if channels.shape[-1] > 2 and (channels[..., :2] != channels[..., 1:3]).any():
        raise NotMagnitudeError("not a magnitude image: it is in colour")
    return channels[..., 0]
