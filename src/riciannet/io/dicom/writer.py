"""Denoised scans as a new, derived DICOM series."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from riciannet.errors import InputError, blame
from riciannet.io.dicom.fields import Fields
from riciannet.io.dicom.frames import Frame, read_dataset
from riciannet.io.dicom.pixels import decode
from riciannet.scan import Scan

# Added to a series number. Makers count in ones, hundreds or thousands, and dcm2niix splits Philips's past 99,999.
_SERIES_OFFSET, _OFFSET_STEP = 50_050, 100
_LARGEST_NUMBER = 2**31 - 1
_SOURCE = ("121322", "DCM", "Source image for image processing operation")
_FILTERED = ("113087", "DCM", "Smoothing")
_OUTDATED = (
    *(f"{end}{what}" for end in ("Smallest", "Largest") for what in ("ImagePixelValue", "PixelValueInSeries")),
    "IconImageSequence",
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
    "DigitalSignaturesSequence",
    "MACParametersSequence",
    "PlanarConfiguration",
)


def write_series(scans: Sequence[Scan], targets: dict[Path, Path], derivation: str) -> None:
    """Write the scans that came from one series. `targets` gives the new file for each of their source files."""
    planes: dict[Path, list[tuple[Frame, Any, np.ndarray]]] = defaultdict(list)
    for scan in scans:
        volumes = scan.voxels.reshape(*scan.voxels.shape[:3], -1, order="F")
        for path, changes in scan.header.planes(volumes).items():
            planes[path] += changes
    series, taken = generate_uid(None), scans[0].header.series_numbers
    offsets = itertools.count(_SERIES_OFFSET, _OFFSET_STEP)
    offset = next(offset for offset in offsets if taken.isdisjoint(number + offset for number in taken))
    for path, changes in planes.items():
        dataset = read_dataset(path)
        with blame(path):
            _replace_pixels(dataset, changes)
            _mark_derived(dataset, {frame.index for frame, *_ in changes}, series, derivation)
            dataset.SeriesNumber = (changes[0][0].series[0] + offset) % _LARGEST_NUMBER
            targets[path].write_bytes(_encoded(dataset))


def _encoded(dataset: Dataset) -> memoryview:
    """pydicom puts a traceback into the message of any error that it meets, a full disk's too."""
    content = BytesIO()
    try:
        pydicom.dcmwrite(content, dataset, enforce_file_format=True)
    except Exception as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"it cannot be written as DICOM again: write NIfTI instead ({cause})") from error
    return content.getbuffer()


def _replace_pixels(dataset: Dataset, changes: list[tuple[Frame, Any, np.ndarray]]) -> None:
    """The source's scaling is kept, so that the values and windows of both series compare."""
    stored = decode(dataset)
    stored = stored.astype(stored.dtype.newbyteorder("<"), copy=False)
    top = 2 ** (dataset.BitsStored - dataset.PixelRepresentation)
    bottom = -top * dataset.PixelRepresentation
    for frame, area, plane in changes:
        levels = np.round((plane.astype(np.float64) - frame.scale[1]) / frame.scale[0])
        if frame.kind.part == "phase":  # a full turn may round to one step past the end
            levels[levels == top], levels[levels == bottom - 1] = top - 1, bottom
        if levels.min() < np.iinfo(stored.dtype).min or levels.max() > np.iinfo(stored.dtype).max:
            raise InputError("the denoised values do not fit this file's scaling: write NIfTI instead")
        stored[frame.index][area] = levels
    if int(stored.max()) >= top or int(stored.min()) < bottom:
        dataset.BitsStored, dataset.HighBit = dataset.BitsAllocated, dataset.BitsAllocated - 1
    if dataset.SamplesPerPixel > 1:
        dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.add_new("PixelData", "OW" if stored.itemsize > 1 else "OB", stored.tobytes())
    if not dataset.file_meta.TransferSyntaxUID.is_little_endian:
        dataset.walk(lambda *_: None)  # parses every element, so that it can be written in the other byte order
        dataset.set_original_encoding(None, None)
    dataset.preamble, dataset.file_meta = None, FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian


def _mark_derived(dataset: Dataset, changed: set[int], series: str, derivation: str) -> None:
    source = {
        "ReferencedSOPClassUID": _required(dataset, "SOPClassUID"),
        "ReferencedSOPInstanceUID": _required(dataset, "SOPInstanceUID"),
    }
    described = {"DerivationDescription": derivation, "DerivationCodeSequence": [_code(_FILTERED)]}

    def origin(**more: Any) -> dict[str, Any]:
        reference = _item(**source, PurposeOfReferenceCodeSequence=[_code(_SOURCE)], **more)
        return described | {"SourceImageSequence": [reference]}

    frames = dataset.get("PerFrameFunctionalGroupsSequence", [])
    if frames:
        for shared in dataset.get("SharedFunctionalGroupsSequence", []):
            shared.pop("DerivationImageSequence", None)
            if "MRImageFrameTypeSequence" in shared:
                for groups in frames:
                    groups.MRImageFrameTypeSequence = copy.deepcopy(shared.MRImageFrameTypeSequence)
                del shared.MRImageFrameTypeSequence
        for index, groups in enumerate(frames):
            groups.DerivationImageSequence = [_item(**origin(ReferencedFrameNumber=index + 1))] * (index in changed)
            for frame_type in groups.get("MRImageFrameTypeSequence", []) if index in changed else []:
                frame_type.FrameType = ["DERIVED", *Fields(frame_type).words("FrameType")[1:]]
        study_uid, series_uid = _required(dataset, "StudyInstanceUID"), _required(dataset, "SeriesInstanceUID")
        source_series = _item(SeriesInstanceUID=series_uid, ReferencedSOPSequence=[_item(**source)])
        evidence = _item(StudyInstanceUID=study_uid, ReferencedSeriesSequence=[source_series])
        dataset.SourceImageEvidenceSequence = [evidence]
    else:
        dataset.update(_item(**origin()))
    later = list(Fields(dataset).words("ImageType")[1:]) or ["SECONDARY"]
    dataset.ImageType = ["MIXED" if len(changed) < len(frames) else "DERIVED", *later]
    dataset.SeriesInstanceUID, dataset.SOPInstanceUID = series, generate_uid(None)
    dataset.SeriesDescription = f"{str(dataset.get('SeriesDescription') or '')[:55]} denoised".strip()
    dataset.InstanceCreationDate, dataset.InstanceCreationTime = datetime.now().strftime("%Y%m%d %H%M%S").split()
    for keyword in _OUTDATED:
        dataset.pop(keyword, None)


def _required(dataset: Dataset, keyword: str) -> Any:
    if keyword not in dataset:
        raise InputError(f"it has no {keyword}, which a derived image must refer to: write NIfTI instead")
    return dataset[keyword].value


def _item(**attributes: Any) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item


def _code(code: tuple[str, str, str]) -> Dataset:
    return _item(CodeValue=code[0], CodingSchemeDesignator=code[1], CodeMeaning=code[2])
