"""The public images, in the folder that DATA names. To check it against data.toml: python benchmarks/data.py"""

import hashlib
import os
import sys
import tomllib
from pathlib import Path

import nibabel as nib
import numpy as np

FOLDER = Path(os.environ["DATA"]) if os.environ.get("DATA") else None
MANIFEST = Path(__file__).with_suffix(".toml")


def find(pattern):
    """The images that match, such as `repeats/*`."""
    if not (FOLDER and (paths := sorted(FOLDER.glob(f"{pattern}.nii.gz")))):
        sys.exit(f"This needs {pattern}.nii.gz in the folder that DATA names: see docs/benchmarks.md")
    return paths


def load(name):
    """The voxels and their size."""
    image = nib.load(find(name)[0])
    return image.get_fdata(dtype=np.float32), tuple(map(float, image.header.get_zooms()[:3]))


def checksum(path):
    """Of the voxels alone, since headers and compression differ between converters."""
    voxels = np.asarray(nib.load(path).dataobj)
    return hashlib.sha256(np.ascontiguousarray(voxels, "<c8" if np.iscomplexobj(voxels) else "<f4")).hexdigest()


def check(folder):
    """Each file of the manifest as right, missing or different."""
    verdicts = {}
    for entry in tomllib.loads(MANIFEST.read_text(encoding="utf-8"))["sets"]:
        for name, wanted in entry["files"].items():
            path = folder / f"{name}.nii.gz"
            verdicts[name] = "missing" if not path.is_file() else "right" if checksum(path) == wanted else "different"
    return verdicts


if __name__ == "__main__":
    verdicts = check(FOLDER or sys.exit("Set DATA to the folder"))
    wrong = {name: verdict for name, verdict in verdicts.items() if verdict != "right"}
    print(*(f"{verdict}: {name}" for name, verdict in wrong.items()), sep="\n")
    print(f"{len(verdicts) - len(wrong)} of {len(verdicts)} files are right")
    sys.exit(bool(wrong))
