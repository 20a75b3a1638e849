"""MINC 1 and 2."""

from pathlib import Path

import nibabel as nib
from nibabel.fileholders import FileHolder
from nibabel.openers import ImageOpener

from riciannet.io import files
from riciannet.io.entry import Entry
from riciannet.io.nibabel_images import from_nibabel
from riciannet.scan import Scan


def find(path: Path) -> list[Entry]:
    def load() -> Scan:
        with ImageOpener(str(path)) as file:
            is_hdf5 = file.read(4) == b"\x89HDF"
        if is_hdf5:
            files.require("h5py")
        kind = nib.Minc2Image if is_hdf5 else nib.Minc1Image
        return from_nibabel(kind.from_file_map({"image": FileHolder(str(path))}))

    return [Entry("", (path,), load)]
