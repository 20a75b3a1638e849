"""What is known of a scan before its voxels are read."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

from riciannet.scan import MAGNITUDE, Scan, VolumeLabel


@dataclass(frozen=True)
class Entry:
    """One of the scans in a file or folder. Loading raises if it is damaged."""

    name: str  # unique in its source, and safe in a file's name
    files: tuple[Path, ...]
    load: Callable[[], Scan]
    label: VolumeLabel = MAGNITUDE  # the part and echo time of its volumes, as far as they are known before loading
    series: Hashable = None  # the same for the entries of one DICOM series
    acquisition: Hashable = None  # unless None, the same for the echoes and parts of one measurement on one grid
    title: str = ""  # for messages: its source, and its name if that holds several

    @property
    def is_magnitude(self) -> bool:
        return self.label.part == "magnitude"
