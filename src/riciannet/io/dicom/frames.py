"""Each 2-D frame of a file or a folder tree, described alike for classic, enhanced and tiled images."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset, FileDataset
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from riciannet.errors import InputError, describe
from riciannet.io.dicom import diffusion, tiles, vendors
from riciannet.io.dicom.fields import Fields
from riciannet.io.files import check_claim, walk
from riciannet.io.kinds import label_of_words
from riciannet.scan import VolumeLabel, check_size

Layouts = dict[Any, tiles.Layout]  # of the mosaics of each series: their header is slow to parse
Elements = dict[int, tuple[Any, RawDataElement]]  # by tag, the latest content and its element

_GROUP_8 = b"\x08\x00"  # how a file without the preamble starts
_PIXEL_DATA = 0x7FE00010


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    dataset: Dataset
    series: tuple[int, str]  # number, UID
    index: int  # among the file's frames
    shape: tuple[int, int]  # rows, columns
    position: np.ndarray | None  # of the first pixel, in LPS+ mm
    orientation: np.ndarray | None  # (2, 3): along a row, and along a column
    spacing: tuple[float, ...]  # between columns, rows and slices
    scale: tuple[float, float]  # slope, intercept
    kind: VolumeLabel  # its part alone
    echo: tuple[int, float]  # number, time
    group: tuple[Any, ...]  # what else keeps the frames of a series apart
    order: tuple[Any, ...]  # in time
    gradient: tuple[float, ...] | None  # b, and the direction in LPS+ or NaN
    time_step: float | None
    areas: tiles.Areas = (np.s_[:, :],)  # where its slices lie: a mosaic or a grid holds many
    step: np.ndarray | None = None  # from each of those to the next
    is_upside_down: bool = False
    fault: str = ""  # why its scan cannot be read; the folder's other scans can


def read_frames(source: Path) -> list[Frame]:
    """In a folder, files that are not DICOM images are passed over. A damaged one is an error: it may be a slice."""
    frames: list[Frame] = []
    layouts: Layouts = {}
    recent: Elements = {}
    for path in walk(source) if source.is_dir() else [source]:
        try:
            frames += _frames_of(path, layouts, recent)
        except Exception as error:
            if path == source:
                raise
            raise InputError(f"{path.relative_to(source)}: {describe(error)[:200]}") from error
    if not frames and source.is_dir():
        raise InputError("the folder holds no DICOM images; for other formats, name the files")
    if not frames:
        raise InputError("it holds no DICOM image, and its suffix names no other format that can be read")
    return frames


def read_dataset(path: Path, defer: bool = False) -> FileDataset:
    dataset = pydicom.dcmread(path, defer_size=4096 if defer else None, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
    return dataset


def _frames_of(path: Path, layouts: Layouts, recent: Elements) -> list[Frame]:
    with path.open("rb", buffering=0) as file:
        start = file.read(132)
    marked = start[128:] == b"DICM"
    if not marked and not start.startswith(_GROUP_8):
        if len(start) < 132 and path.suffix.lower() in (".dcm", ".ima"):
            raise InputError("the file is empty or truncated")
        return []
    dataset = read_dataset(path, defer=True)
    if "PixelData" not in dataset:
        storage = dataset.file_meta.get("MediaStorageSOPClassUID")
        if marked and (not dataset or "Image Storage" in UID(storage or "").name):
            raise InputError("the file is truncated: it has no pixel data")
        return []
    dataset = _sharing_elements(dataset, recent)
    count = int(dataset.get("NumberOfFrames") or 1)
    _check_pixel_data(dataset, count, path.stat().st_size)
    frames = [_describe(path, dataset, index, layouts) for index in range(count)]
    if count > 1 and "PerFrameFunctionalGroupsSequence" not in dataset:
        return [replace(frame, position=None) for frame in frames]  # one position cannot serve them all
    return frames


def _sharing_elements(dataset: FileDataset, recent: Elements) -> FileDataset:
    """The files of a series have most elements in common. Apart, their headers would outweigh their voxels."""
    elements: Any = {}
    for tag, element in dataset.items():
        # The pixels, and whatever else is not read yet, are found by their offset in their own file.
        if isinstance(element, RawDataElement) and element.value is not None and int(tag) != _PIXEL_DATA:
            content = element.VR, element.value, element.is_implicit_VR, element.is_little_endian
            if (known := recent.get(int(tag))) and known[0] == content:
                element = known[1]
            else:
                recent[int(tag)] = content, element
        elements[element.tag] = element
    implicit, little = map(bool, dataset.original_encoding)
    return FileDataset(dataset.buffer or str(dataset.filename), elements, None, dataset.file_meta, implicit, little)


def _check_pixel_data(dataset: Dataset, count: int, size: int) -> None:
    shape = count, dataset.Rows, dataset.Columns
    if dataset.file_meta.TransferSyntaxUID.is_compressed or dataset.file_meta.TransferSyntaxUID.is_deflated:
        check_size(shape)
        check_claim((count,), 1, size)
    else:
        element: Any = dataset.get_item("PixelData", keep_deferred=True)
        check_claim(shape, dataset.BitsAllocated // 8, min(element.length, size - element.value_tell))


def _describe(path: Path, dataset: Dataset, index: int, layouts: Layouts) -> Frame:
    fields = Fields(dataset, index)
    orientation = fields.numbers("ImageOrientationPatient", 6)
    orientation = None if orientation is None or not orientation.any() else orientation.reshape(2, 3)
    pixel = fields.numbers("PixelSpacing", 2)
    between = fields.number("SpacingBetweenSlices") or fields.number("SliceThickness")
    words = fields.words("FrameType") or fields.words("ImageType")
    modality = fields.get("Modality") or "MR"
    kind = label_of_words(*words[2:], *fields.words("ComplexImageComponent"), *vendors.kind_words(fields))
    frame = Frame(
        path,
        dataset,
        (int(fields.number("SeriesNumber")), str(fields.get("SeriesInstanceUID"))),
        index,
        (dataset.Rows, dataset.Columns),
        fields.numbers("ImagePositionPatient", 3),
        orientation,
        (*((1.0, 1.0) if pixel is None else (pixel[1], pixel[0])), abs(between)),
        (fields.number("RescaleSlope") or 1.0, fields.number("RescaleIntercept")),
        kind if modality == "MR" else VolumeLabel("derived", reason=f"it is of the modality {modality}"),
        (int(fields.number("EchoNumbers")), round(fields.number("EchoTime") or fields.number("EffectiveEchoTime"), 2)),
        (words, *vendors.coil(fields)),
        (
            fields.number("TemporalPositionIndex") or fields.number("TemporalPositionIdentifier"),
            fields.number("AcquisitionNumber"),
            *vendors.volume_order(fields),
            fields.number("InstanceNumber"),
            tuple(map(int, fields.words("DimensionIndexValues"))),
        ),
        diffusion.gradient(fields, orientation),
        fields.number("RepetitionTime") / 1000 or None,
    )
    try:
        if "MOSAIC" in words or tiles.is_grid(fields):
            return _as_tiles(frame, fields, layouts)
        return replace(frame, areas=(np.s_[::-1, :],), is_upside_down=True) if vendors.is_upside_down(fields) else frame
    except InputError as error:
        return replace(frame, fault=f"{path.name}: {error}")


def _as_tiles(frame: Frame, fields: Fields, layouts: Layouts) -> Frame:
    if frame.orientation is not None and tiles.is_grid(fields):
        layout = tiles.grid_layout(fields, frame.orientation, frame.spacing)
    elif frame.orientation is None or frame.position is None:
        raise InputError("the mosaic has no position")
    else:
        key = frame.series, frame.shape, frame.orientation.tobytes(), frame.position.tobytes()
        layout = layouts.get(key) or tiles.mosaic_layout(fields, frame.position, frame.orientation, frame.spacing)
        layouts[key] = layout
    return replace(frame, areas=layout[0], shape=layout[1], position=layout[2], step=layout[3])
