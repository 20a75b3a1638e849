"""MRtrix's .mif and .mif.gz. As in mrconvert, a scan has its axes of space in the order of the file's strides."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from riciannet.errors import InputError
from riciannet.io import files, storage
from riciannet.io.entry import Entry
from riciannet.scan import Scan, check_size, checked_sizes

_MAGIC = "mrtrix image"
_OWN_KEYS = ("dim", "vox", "layout", "datatype", "transform", "scaling", "file", "dw_scheme")
_TYPES = {"int": "i", "uint": "u", "float": "f", "cfloat": "c"}
_LONGEST_LINE = 2**20

Layout = list[tuple[int, int]]  # the header's axes, from the fastest in the file to the slowest, each with its sign


@dataclass(frozen=True)
class Header:
    layout: Layout
    others: list[tuple[str, str]]  # some, such as the phase encoding, refer to the header's own axes
    volumes: int


def find(path: Path) -> list[Entry]:
    return [Entry("", (path,), lambda: _read(path))]


def write(scan: Scan, path: Path, dtype: str | None) -> None:
    own = scan.header if isinstance(scan.header, Header) else Header([], [], 0)
    values = np.atleast_3d(scan.values)
    stored, slope, intercept = storage.scaled(values, dtype)
    layout = [(axis, sign if axis < 3 else 1) for axis, sign in own.layout if axis < values.ndim]
    layout += [(axis, 1) for axis in range(len(layout), values.ndim)]
    stored = stored.transpose(np.argsort(_scan_axes(layout)))
    ranks = np.argsort([axis for axis, _ in layout])
    shape = np.take(stored.shape, ranks)
    affine = scan.grid @ np.linalg.inv(_to_header_indices(layout, shape))
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    kind = next(name for name, code in _TYPES.items() if code == stored.dtype.kind)
    bits = 8 * stored.real.itemsize
    table = scan.gradients
    fields = [
        ("dim", _text(shape)),
        ("vox", _text([*sizes, scan.time_step or math.nan, *[math.nan] * values.ndim][: values.ndim])),
        ("layout", ",".join(f"{'+' if layout[rank][1] > 0 else '-'}{rank}" for rank in ranks)),
        ("datatype", f"{kind[:-3].upper()}Int{bits}" if "int" in kind else f"{kind[:-5].upper()}Float{bits}"),
        *(("transform", _text(row)) for row in affine[:3] / [*sizes, 1]),
        ("scaling", _text([intercept, slope])),
        *(("dw_scheme", _text(np.roll(row, -1))) for row in ([] if table is None or np.isnan(table).any() else table)),
        *(field for field in own.others if field[0] != "pe_scheme" or own.volumes == len(scan.labels)),
    ]
    lines = [_MAGIC, *(f"{key}: {value}{'LE' * (key == 'datatype' and bits > 8)}" for key, value in fields)]
    text = "\n".join(lines).encode(errors="surrogateescape")
    offset = (len(text) // 16 + 3) * 16  # with room for the last two lines
    with files.created(path) as file:
        file.write((text + f"\nfile: . {offset}\nEND\n".encode()).ljust(offset, b"\0"))
        for plane in stored.T:
            file.write(plane.astype(plane.dtype.newbyteorder("<"), copy=False).tobytes())


def _read(path: Path) -> Scan:
    with files.opened(path) as file:
        fields = _read_fields(file)

        def rows(key: str) -> np.ndarray:
            return np.array([value.split(",") for name, value in fields if name == key], float)

        last = dict(fields)
        shape = tuple(map(int, last["dim"].split(",")))
        check_size(shape)
        strides = [word.strip() for word in last["layout"].split(",")]
        order = sorted(range(len(shape)), key=lambda axis: abs(int(strides[axis])))
        layout = [(axis, -1 if strides[axis].startswith("-") else 1) for axis in order]
        name, offset = last["file"].split()
        if name != ".":
            raise InputError("its voxels are in another file: join them with mrconvert")
        intercept, slope = rows("scaling")[0] if "scaling" in last else (0, 1)
        stored = _read_values(path, file, last["datatype"], math.prod(shape), int(offset), slope, intercept)
    stored = stored.reshape([shape[axis] for axis in order], order="F")
    stored = np.flip(stored, tuple(rank for rank, (axis, sign) in enumerate(layout) if axis > 2 and sign < 0))
    stored = stored.transpose(_scan_axes(layout))
    sizes, affine = rows("vox")[0], np.eye(4)
    affine[:3] = rows("transform")[:3] if "transform" in last else affine[:3]
    affine = affine * [*checked_sizes(sizes[:3]), 1] @ _to_header_indices(layout, shape)
    scan = Scan.placed(
        stored,
        affine,
        time_step=float(sizes[3]) if len(sizes) > 3 and sizes[3] > 0 else None,
        header=Header(layout, [field for field in fields if field[0] not in _OWN_KEYS], math.prod(shape[3:])),
    )
    return scan.with_gradients(rows("dw_scheme")[:, [3, 0, 1, 2]]) if "dw_scheme" in last else scan


def _read_fields(file: Any) -> list[tuple[str, str]]:
    lines = (line.decode(errors="surrogateescape").strip() for line in iter(lambda: file.readline(_LONGEST_LINE), b""))
    if next(lines, "") != _MAGIC:
        raise InputError("it has no MRtrix header: it is truncated, or its suffix is wrong")
    fields: list[tuple[str, str]] = []
    for line in lines:
        if line == "END":
            return fields
        key, _, value = line.partition("#")[0].partition(":")
        if value:
            fields.append((key.strip(), value.strip()))
    raise InputError("the file is truncated")


def _read_values(
    path: Path, file: Any, datatype: str, count: int, offset: int, slope: float, intercept: float
) -> np.ndarray:
    file.seek(offset)
    if datatype.lower() == "bit":
        files.check_file_holds(path, (size := -(-count // 8),), 1, offset)
        return np.unpackbits(storage.read_values(file, (size,), np.dtype("u1"), 1, 0).astype("u1"), count=count)
    if not (match := re.fullmatch(r"(u?int|c?float)(8|16|32|64)(le|be)?", datatype.lower())):
        raise InputError(f"its data type {datatype} is not known")
    size = int(match[2]) // (4 if match[1] == "cfloat" else 8)
    dtype = np.dtype(f"{'>' if match[3] == 'be' else '<'}{_TYPES[match[1]]}{size}")
    files.check_file_holds(path, (count,), size, offset)
    return storage.read_values(file, (count,), dtype, slope, intercept)


def _scan_axes(layout: Layout) -> list[int]:
    """For each axis of the scan, its rank in the file."""
    return sorted(range(len(layout)), key=lambda rank: max(layout[rank][0], 2))


def _to_header_indices(layout: Layout, shape: Any) -> np.ndarray:
    """The affine from a scan's indices to those of the header's axes."""
    mapping = np.diag([0.0, 0, 0, 1])
    space = [(axis, sign) for axis, sign in layout if axis < 3]
    for column, (axis, sign) in enumerate([*space, (2, 1)][:3]):
        mapping[axis, [column, 3]] = sign, shape[axis] - 1 if sign < 0 else 0
    return mapping


def _text(numbers: Any) -> str:
    return ",".join(f"{number + 0:.12g}" for number in numbers)
