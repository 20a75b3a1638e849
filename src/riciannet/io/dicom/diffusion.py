"""A frame's b-value and direction, wherever its maker puts them. The meanings are those that dcm2niix documents."""

import math
import re
from typing import Any

import numpy as np

from riciannet.io.dicom.fields import Fields
from riciannet.io.dicom.vendors import csareader, vendor_of
from riciannet.io.gradients import vector_of_b_matrix

Weighting = tuple[float, Any]  # b, and a direction in LPS+ or None

_SIEMENS_B, _SIEMENS_DIRECTIONALITY = 0x0019100C, 0x0019100D
_SIEMENS_DIRECTION, _SIEMENS_MATRIX = 0x0019100E, 0x00191027
_GE_B, _GE_DIRECTION = 0x00431039, (0x001910BB, 0x001910BC, 0x001910BD)
_GE_DIRECTION_COUNT, _GE_ROLE = 0x001910E0, 0x00431030
_GE_REFERENCE, _GE_COMBINED, _GE_TENSOR = 14, 15, 16  # roles
_PHILIPS_B, _PHILIPS_DIRECTION = 0x20011003, (0x200510B0, 0x200510B1, 0x200510B2)
_UIH_B, _UIH_DIRECTION = 0x00651009, 0x00651037
_CANON_COMMENT = re.compile(r"b=[\d.]+ *\(" + ",".join([r" *([-+]?\d*\.?\d+) *"] * 3) + r"\)")
_MATRIX = [f"DiffusionBValue{axes}" for axes in ("XX", "XY", "XZ", "YY", "YZ", "ZZ")]


def gradient(fields: Fields, orientation: np.ndarray | None) -> tuple[float, ...] | None:
    """b and the direction in LPS+, which is zero for a reference or a trace image, and NaN where it is not told."""
    read = _READERS.get(vendor_of(fields))
    axes = None if orientation is None else np.array([*orientation, np.cross(*orientation)])
    if (weighting := (read and axes is not None and read(fields, axes)) or _standard(fields)) is None:
        return None
    b, direction = weighting
    words = {*fields.words("DiffusionDirectionality"), *fields.words("ImageType")}
    if not b or (direction is None and words & {"ISOTROPIC", "TRACEW"}):
        direction = 0, 0, 0
    return float(b), *([math.nan] * 3 if direction is None else map(float, direction))


def _standard(fields: Fields) -> Weighting | None:
    if fields.get("DiffusionBValue") is None:
        return None
    nested = fields.get("DiffusionGradientDirectionSequence")
    direction = (Fields(nested[0]) if nested else fields).numbers("DiffusionGradientOrientation", 3)
    if direction is None and (matrix := fields.get("DiffusionBMatrixSequence")):
        direction = vector_of_b_matrix(np.array([Fields(matrix[0]).number(key) for key in _MATRIX]))
    return fields.number("DiffusionBValue"), _unit(direction)


def _siemens(fields: Fields, _: np.ndarray) -> Weighting | None:
    if fields.get("DiffusionBValue") is not None:
        return None
    if fields.get(_SIEMENS_B) is not None:
        direction, matrix = fields.numbers(_SIEMENS_DIRECTION, 3), fields.numbers(_SIEMENS_MATRIX, 6)
        if direction is None and "ISOTROPIC" in fields.words(_SIEMENS_DIRECTIONALITY):
            direction = np.zeros(3)
        elif direction is None and matrix is not None:
            direction = vector_of_b_matrix(matrix)
        return fields.number(_SIEMENS_B), _unit(direction)
    if "DIFFUSION" in fields.words("ImageType") and (header := csareader.get_csa_header(fields.dataset)):
        return csareader.get_b_value(header) or 0.0, _unit(csareader.get_g_vector(header))
    return None


def _philips(fields: Fields, _: np.ndarray) -> Weighting | None:
    standard = _standard(fields)
    if (standard and standard[1] is not None) or fields.get(_PHILIPS_B) is None:
        return standard
    return standard[0] if standard else fields.number(_PHILIPS_B), _unit(_vector(fields, _PHILIPS_DIRECTION))


def _general_electric(fields: Fields, axes: np.ndarray) -> Weighting | None:
    """Every volume states the highest b-value. A lower shell has a shorter direction, and the reference none."""
    if "EP" not in (fields.words("ScanningSequence") or ["EP"]) or not (b := fields.number(_GE_B) % 100_000):
        return None
    if (direction := _vector(fields, _GE_DIRECTION)) is None:
        return _standard(fields) or (b, None)
    if not (length := np.linalg.norm(direction)):
        role = fields.number(_GE_ROLE)
        if role == _GE_REFERENCE or (role in (0, _GE_TENSOR) and fields.number(_GE_DIRECTION_COUNT)):
            return 0, None
        return b, direction if role in (0, _GE_COMBINED) else None
    if 0.03 < length < 0.97:
        b, direction = max(5, 5 * math.floor(b * length**2 / 5 + 0.5)), direction / length
    return b, _from_encoding_axes(fields, direction, axes)


def _canon(fields: Fields, axes: np.ndarray) -> Weighting | None:
    """Some classic files have the direction only in a comment, along the phase, frequency and slice axes."""
    standard, match = _standard(fields), _CANON_COMMENT.search(str(fields.get("ImageComments")))
    if standard is None or not match or (standard[1] is not None and standard[1].any()):
        return standard
    return standard[0], _from_encoding_axes(fields, np.array(match.group(2, 1, 3), float), axes)


def _united_imaging(fields: Fields, axes: np.ndarray) -> Weighting | None:
    """The direction is along the image's axes."""
    if fields.get(_UIH_B) is None:
        return None
    direction = fields.numbers(_UIH_DIRECTION, 3)
    return fields.number(_UIH_B), None if direction is None else direction @ axes


def _from_encoding_axes(fields: Fields, direction: np.ndarray, axes: np.ndarray) -> np.ndarray | None:
    """From the frequency, phase and slice axes, whose signs depend on the plane."""
    if (phase_axis := str(fields.get("InPlanePhaseEncodingDirection"))[:3]) not in ("ROW", "COL"):
        return None
    plane = np.abs(axes[2]).argmax()
    frequency, phase, across = direction * [(1, -1, -1), (-1, -1, 1), (-1, 1, 1)][plane]
    row, up = (-phase, frequency) if phase_axis == "ROW" else (frequency, phase)
    return np.array([row, -up, across]) @ axes


def _vector(fields: Fields, tags: tuple[int, ...]) -> np.ndarray | None:
    return np.array([fields.number(tag) for tag in tags]) if any(fields.values(tag) for tag in tags) else None


def _unit(direction: Any) -> np.ndarray | None:
    return None if direction is None else np.divide(direction, np.linalg.norm(direction) or 1)


_READERS = {"SI": _siemens, "PH": _philips, "GE": _general_electric, "CA": _canon, "TO": _canon, "UI": _united_imaging}
