"""The JSON file that BIDS and dcm2niix put beside an image."""

import json
from dataclasses import replace
from pathlib import Path

from riciannet.io.kinds import label_of_words
from riciannet.scan import MAGNITUDE, VolumeLabel


def read_label(stem: Path) -> VolumeLabel:
    path = stem.with_name(stem.name + ".json")
    try:
        fields = json.loads(path.read_bytes())
        modality, label = fields.get("Modality", "MR"), label_of_words(*fields.get("ImageType", []))
    except (OSError, ValueError, AttributeError, TypeError):  # no sidecar, or some other JSON file
        return MAGNITUDE
    if str(modality).upper() in ("CT", "PT", "NM", "US", "CR", "DX", "MG", "XA"):
        return VolumeLabel("derived", reason=f"{path.name} gives its modality as {modality}")
    echo_time = fields["EchoTime"] if isinstance(fields.get("EchoTime"), float) else None
    return replace(label, echo_time=echo_time, reason=label.reason and f"{path.name} says that {label.reason}")
