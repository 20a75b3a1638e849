"""What Siemens, GE and Philips keep in private attributes. The meanings are those that dcm2niix documents."""

import warnings
from typing import Any

import numpy as np
from pydicom.dataset import Dataset

from riciannet.errors import InputError
from riciannet.io.dicom.fields import Fields

with warnings.catch_warnings(action="ignore"):  # the package warns about its other readers
    from nibabel.nicom import csareader

LOW_B = 50  # s/mm²: up to here a volume with no direction is the reference, not a trace image

_SIEMENS_MOSAIC_SLICES, _SIEMENS_B, _SIEMENS_DIRECTION, _SIEMENS_COIL = 0x0019100A, 0x0019100C, 0x0019100E, 0x0051100F
_GE_KIND, _GE_B, _GE_DIRECTION = 0x0043102F, 0x00431039, (0x001910BB, 0x001910BC, 0x001910BD)
_PHILIPS_B, _PHILIPS_DIRECTION = 0x20011003, (0x200510B0, 0x200510B1, 0x200510B2)
_PHILIPS_ORDER = 0x20051596, 0x20051413, 0x20051412, 0x20011008  # acquisition, gradient, b-value, cardiac phase


def _vendor(fields: Fields) -> str:
    return str(fields.get("Manufacturer"))[:2].upper()


def kind_words(fields: Fields) -> list[str]:
    if _vendor(fields) == "GE":
        return [{1: "PHASE", 2: "REAL", 3: "IMAGINARY"}.get(int(fields.number(_GE_KIND)), "")]
    return []


def coil(fields: Fields) -> tuple[str, ...]:
    """Siemens can save each coil element's image in one series. A combined image's coils may change by slice."""
    words = fields.words(_SIEMENS_COIL) if _vendor(fields) == "SI" else ()
    return words if words and words[0].isalnum() else ()


def volume_order(fields: Fields) -> list[float]:
    """Philips does not number its instances in the order of their volumes."""
    return [fields.number(tag) for tag in _PHILIPS_ORDER] if _vendor(fields) == "PH" else []


def mosaic_layout(dataset: Dataset) -> tuple[int, np.ndarray]:
    """The number of slices, and the direction in which they follow each other."""
    header = csareader.get_csa_header(dataset)
    normal = header and csareader.get_slice_normal(header)
    count = header and (csareader.get_n_mosaic(header) or Fields(dataset).number(_SIEMENS_MOSAIC_SLICES))
    if not count or normal is None:
        raise InputError("the mosaic has lost Siemens's CSA header, which gives the number and order of its slices")
    return int(count), np.asarray(normal)


def gradient(fields: Fields, orientation: np.ndarray | None) -> tuple[float, ...] | None:
    """The b-value and the direction in LPS+, if the frame has one."""
    vendor, direction = _vendor(fields), _standard_direction(fields)
    is_ge_epi = vendor == "GE" and "EP" in (fields.words("ScanningSequence") or ["EP"])
    if is_ge_epi and orientation is not None and (b := fields.number(_GE_B) % 100_000):
        direction = _ge_direction(fields, orientation)
        if 0.03 < (length := np.linalg.norm(direction)) < 0.97:  # a lower shell keeps the highest b-value
            b, direction = round(b * length**2), direction / length
    elif fields.get("DiffusionBValue") is not None:
        b = fields.number("DiffusionBValue")
    elif vendor == "SI" and fields.get(_SIEMENS_B) is not None:
        b, direction = fields.number(_SIEMENS_B), fields.numbers(_SIEMENS_DIRECTION, 3)
    elif vendor == "PH" and fields.get(_PHILIPS_B) is not None:
        b, direction = fields.number(_PHILIPS_B), [fields.number(tag) for tag in _PHILIPS_DIRECTION]
    elif (
        vendor == "SI"
        and "DIFFUSION" in fields.words("ImageType")
        and (header := csareader.get_csa_header(fields.dataset))
    ):
        b, direction = csareader.get_b_value(header) or 0.0, csareader.get_g_vector(header)
    else:
        return None
    return (float(b), *((0.0, 0.0, 0.0) if direction is None or not b else map(float, direction)))


def _standard_direction(fields: Fields) -> Any:
    nested = fields.get("DiffusionGradientDirectionSequence")
    return (Fields(nested[0]) if nested else fields).numbers("DiffusionGradientOrientation", 3)


def _ge_direction(fields: Fields, orientation: np.ndarray) -> np.ndarray:
    """GE gives it along the frequency, phase and slice axes, with signs that depend on the plane."""
    frequency, phase, across = (fields.number(tag) for tag in _GE_DIRECTION)
    row, column = (phase, -frequency) if fields.get("InPlanePhaseEncodingDirection") == "ROW" else (frequency, phase)
    normal = np.cross(*orientation)
    is_coronal = np.abs(normal).argmax() == 1
    return np.array([-row, column if is_coronal else -column, across]) @ [*orientation, normal]
