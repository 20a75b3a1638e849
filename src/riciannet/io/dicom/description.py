"""The BIDS fields of a DICOM scan. dcm2niix knows where each maker keeps its timing and its phase encoding."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import dcm2niix
import nibabel as nib
import numpy as np
from nibabel import orientations

from riciannet.drafts import DRAFT_PREFIX
from riciannet.io import sidecar
from riciannet.scan import VolumeLabel

# Other text may have been typed at the console, or may name the site.
_SAFE_TEXT = (
    *("Modality", "Manufacturer", "ManufacturersModelName", "SoftwareVersions", "PatientPosition", "ImageType"),
    *("MRAcquisitionType", "ScanningSequence", "SequenceVariant", "ScanOptions", "PulseSequenceType", "Units"),
    *("PhaseEncodingDirection", "PhaseEncodingAxis", "InPlanePhaseEncodingDirectionDICOM", "PartialFourierDirection"),
    *("ParallelAcquisitionTechnique", "ReceiveCoilName", "CoilCombinationMethod", "DiffusionScheme"),
    "ArterialSpinLabelingType",
)
# No stored defaults, no personal fields, the axes as acquired, Philips's displayed values, and a list of files.
_OPTIONS = "-g i -b y -ba y -x i -p n -z n -f scan -o . -s y files.txt"


def describe_scan(
    paths: Iterable[Path], label: VolumeLabel, affine: np.ndarray, shape: tuple[int, ...], scratch: Path
) -> dict[str, Any]:
    """Files that hold several scans give several descriptions: that of the same part and echo is ours."""

    def distance(found: tuple[dict[str, Any], Any]) -> tuple[bool, float]:
        other = sidecar.label_of_fields(found[0], "")
        return other.part != label.part, abs((other.echo_time or 0) - (label.echo_time or 0))

    fields, image = min(_convert(paths, scratch), key=distance, default=({}, None))
    fields = {key: value for key, value in sidecar.impersonal(fields).items() if key in _SAFE_TEXT or _is_number(value)}
    if image is not None:
        _turn_to_grid(fields, image, affine, shape)
    return {"Modality": "MR"} | ({"EchoTime": round(label.echo_time, 6)} if label.echo_time else {}) | fields


def _convert(paths: Iterable[Path], scratch: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    """Each sidecar that dcm2niix writes, and its image, of which only the header is read."""
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=scratch) as folder:
        Path(folder, "files.txt").write_bytes(b"".join(bytes(path.absolute()) + b"\n" for path in paths))
        dcm2niix.main(_OPTIONS.split(), cwd=folder, capture_output=True)
        for path in sorted(Path(folder).glob("*.json")):
            with suppress(ValueError, FileNotFoundError):  # it gave up on this scan
                yield json.loads(path.read_text("latin-1"), strict=False), nib.load(path.with_suffix(".nii"))


def _turn_to_grid(fields: dict[str, Any], image: Any, affine: np.ndarray, shape: tuple[int, ...]) -> None:
    """dcm2niix's axes are ours, but may run the other way."""
    turn = orientations.io_orientation(np.linalg.pinv(affine) @ image.affine)
    if (*image.shape, 1)[:3] != shape[:3] or turn[:2, 0].tolist() != [0, 1]:
        for key in ("PhaseEncodingDirection", "PhaseEncodingAxis", "SliceTiming"):
            fields.pop(key, None)
    if (direction := fields.get("PhaseEncodingDirection")) and turn["ijk".index(direction[0]), 1] < 0:
        fields["PhaseEncodingDirection"] = direction[0] + "-" * (len(direction) == 1)
    if "SliceTiming" in fields and turn[2, 1] < 0:
        fields["SliceTiming"].reverse()


def _is_number(value: Any) -> bool:
    return all(map(_is_number, value)) if isinstance(value, list) else isinstance(value, int | float)
