"""The JSON file that BIDS and dcm2niix put beside an image."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from riciannet.errors import InputError, describe
from riciannet.io.kinds import label_of_words
from riciannet.scan import VolumeLabel

SUFFIX = ".json"

_OTHER_MODALITIES = ("CT", "PT", "NM", "US", "CR", "DX", "MG", "XA")
# What identifies a patient or a visit. dcmstack keeps whole DICOM headers under 'global' and 'time'.
_PERSONAL = re.compile(
    r"(Other)?Patient(?!Position)\w*|\w*(Physician|Operator|Birth|Comments)\w*|\w*(UID|Date|DateTime)"
    r"|AccessionNumber|StudyID|(?-i:global|time)",
    re.IGNORECASE,
)
_EARLIER_RECORD = "RicianNet"


def read_fields(path: Path) -> dict[str, Any]:
    """None if it is some other kind of JSON file. A damaged one is an error: it may say that the image is phase."""
    try:
        fields = json.loads(path.read_bytes() or b"{}")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name}: not readable as JSON: {describe(error)}") from error
    return impersonal(fields) if isinstance(fields, dict) else {}


def impersonal(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if not _PERSONAL.fullmatch(key) and key != _EARLIER_RECORD}


def label_of_fields(fields: dict[str, Any], name: str) -> VolumeLabel:
    if (modality := str(fields.get("Modality")).strip().upper()) in _OTHER_MODALITIES:
        return VolumeLabel("derived", reason=f"{name} gives its modality as {modality}")
    # A list of words, or one string in which they are joined.
    label = label_of_words(*re.split(r"[\\/,;|'\"\[\]]+", str(fields.get("ImageType"))))
    reason = label.reason and f"{name} says that {label.reason}"
    return replace(label, echo_time=_seconds(fields.get("EchoTime")), reason=reason)


def write_fields(fields: dict[str, Any], label: VolumeLabel, path: Path) -> None:
    """A magnitude that was made from a real part must not go on saying that it is one."""
    if label_of_fields(fields, "").part != label.part:
        fields = {key: value for key, value in fields.items() if key != "ImageType"}
    path.write_text(json.dumps(fields, indent=1) + "\n")


def _seconds(value: Any) -> float | None:
    """None for whatever is not one time, such as 'n/a' or a list."""
    try:
        return float(value) if 0 < float(value) < math.inf else None
    except (TypeError, ValueError):
        return None
