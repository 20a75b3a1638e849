"""FreeSurfer's MGH and MGZ."""

from pathlib import Path

import nibabel as nib
from nibabel.fileholders import FileHolder

from riciannet.io import files
from riciannet.io.entry import Entry
from riciannet.io.nibabel_images import from_nibabel, save_nibabel
from riciannet.scan import Scan


def find(path: Path) -> list[Entry]:
    def load() -> Scan:
        with files.opened(path) as file:
            image = nib.MGHImage.from_file_map({"image": FileHolder(fileobj=file)}, mmap=False)
            files.check_file_holds(path, image.shape, image.get_data_dtype().itemsize, image.header.get_data_offset())
            return from_nibabel(image)

    return [Entry("", (path,), load)]


def write(scan: Scan, path: Path, dtype: str | None) -> None:
    save_nibabel(scan, nib.MGHImage, {"image": path}, dtype)
