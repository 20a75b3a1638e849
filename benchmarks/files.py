"""Reading and writing beside nibabel and pydicom alone: python benchmarks/files.py [DICOM_FOLDER...]"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
from measure import best_time, noisy_phantom, save

from riciannet.atomic import flush
from riciannet.io import find_entries, read_scan, write_scan
from riciannet.workflows.provenance import digest


def with_nibabel(source, target):
    image = nib.load(source, mmap=False)
    type(image)(image.get_fdata(dtype=np.float32), image.affine, image.header).to_filename(target)


def with_riciannet(source, target):
    write_scan(find_entries(source)[0].load(), target)


def with_provenance(source, target):
    with_riciannet(source, target)
    flush(target)
    return digest([source]), digest([target])


def with_pydicom(folder):
    return [pydicom.dcmread(path).pixel_array for path in folder.iterdir()]


def compare(name, ours, theirs):
    (own, _), (peer, _) = best_time(ours, 5), best_time(theirs, 5)
    print(f"{name:40} {1000 * own:6.1f} ms, the library alone {1000 * peer:6.1f} ms: {own / peer:.2f} x")


with tempfile.TemporaryDirectory() as folder:
    head = noisy_phantom()
    for suffix in (".nii.gz", ".nii"):
        paths = save(head, Path(folder, f"in{suffix}")), Path(folder, f"out{suffix}")
        for name, ours in (("", with_riciannet), (", hashed and flushed", with_provenance)):
            compare(f"a head as {suffix}{name}", partial(ours, *paths), partial(with_nibabel, *paths))
for series in map(Path, sys.argv[1:]):
    compare(str(series)[-40:], partial(read_scan, series), partial(with_pydicom, series))
