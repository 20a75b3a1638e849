"""Telling from what a scan says of itself, or from its values, that it is not a magnitude MR image."""

import json
import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from riciannet.errors import NotMagnitudeError
from riciannet.scan import Scan

# Words of DICOM's ImageType, FrameType and ComplexImageComponent.
_KINDS = {
    "phase": r"P|PHASE( MAP)?|P_\w+|VELOCITY( MAP)?",
    "a field map": r"FIELD_?MAP\w*|B[01]([ _]?MAP)?",
    "a derived map": r"E?ADC\w*|(COL)?FA|EXP|TENSOR\w*|DIFFUSION_ANISO|UNI|SUB(TRACTION)?|R?CB[FV]|MTT|TTP|.*MAP",
    "a real part": r"R|REAL|R_\w+",
    "an imaginary part": r"I|IMAGINARY|I_\w+",
}
_FEW_LABELS = 16
_NAMES = re.compile(
    r"_(part-(?:phase|real|imag))(?:_|$)|(?:^|[_-])(adc|phasediff|fieldmap(?:hz)?$|(?:[TR][12](?:star)?|B[01])map|dseg)$"
    r"|_((?-i:FA|MD|UNIT1))$",
    re.IGNORECASE,
)


@lru_cache
def kind_of(*words: str) -> str | None:
    """What the words say that an image is, unless that is a magnitude."""
    words = tuple(word.strip().upper() for word in words)
    return next((kind for kind, pattern in _KINDS.items() if any(re.fullmatch(pattern, word) for word in words)), None)


def require_plain_scan(scan: Scan, stem: Path) -> None:
    """Refuse a file whose header, name, sidecar or values show that it is something else. `stem` lacks the suffix."""
    if scan.disclaimer:
        cause = scan.disclaimer
    elif match := _NAMES.search(stem.name):
        cause = f"its name says '{match[match.lastindex or 0]}' (rename it if it is one)"
    else:
        cause = _sidecar_cause(stem.with_name(stem.name + ".json")) or _label_cause(scan.volumes)
    if cause:
        raise NotMagnitudeError(f"not a magnitude MR image: {cause}")


def _sidecar_cause(path: Path) -> str:
    try:
        fields = json.loads(path.read_bytes())
        modality, kind = fields.get("Modality", "MR"), kind_of(*fields.get("ImageType", []))
    except (OSError, ValueError, AttributeError, TypeError):  # no sidecar, or some other JSON file
        return ""
    if str(modality).upper() in ("CT", "PT", "NM", "US", "CR", "DX", "MG", "XA"):
        return f"{path.name} gives its modality as {modality}"
    return f"{path.name} says that it is {kind}" if kind else ""


def _label_cause(volumes: np.ndarray) -> str:
    """Labels are whole numbers that seldom change from one voxel to the next; in a scan, noise changes nearly all."""
    first = volumes[..., 0] if volumes.ndim > 3 else volumes
    sample = first[:, :, :: max(1, first.size // 2**19)]
    if (sample != sample.round()).any():
        return ""
    values, counts = np.unique(sample, return_counts=True)
    is_few = len(values) <= _FEW_LABELS
    inside = sample != (values[0] if is_few else values[counts.argmax()])
    pairs, steps = inside[1:] & inside[:-1], np.abs(np.diff(sample, axis=0))
    if not pairs.any() or (steps[pairs] > 0).mean() > 0.4:
        return ""
    # With many values it may still be a scan: a smooth one, finely stepped, or one whose rows were repeated.
    is_smooth = (steps[pairs] == 1).sum() > (steps[pairs] > 1).sum()
    is_enlarged = np.mean(steps.max((1, 2)) > 0, where=pairs.any((1, 2))) < 0.6
    return "it is a label image or a mask" if is_few or not (is_smooth or is_enlarged) else ""
