"""How the command's time and memory grow: python benchmarks/scaling.py [--huge]

`--huge` adds a series of the Human Connectome Project's size, which needs 13 GB of memory and 9 GB of disk.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import HEAD_SHAPE, SIGMA, TINY, run_command, save
from publish import publish_table

from riciannet.physics.phantom import head_phantom

SMALL = (24, 24, 4) if TINY else (64, 64, 36)
SHAPES = [HEAD_SHAPE, tuple(np.multiply(HEAD_SHAPE, (2, 1, 5))), (*SMALL, 30), (*SMALL, 300)]
SHAPES += [(145, 174, 145, 288)] * ("--huge" in sys.argv)


def simulate(shape):
    """Heads side by side, or a head whose brightness changes from volume to volume, in a way that varies with place."""
    rng, one = np.random.default_rng(0), HEAD_SHAPE if len(shape) == 3 else shape[:3]
    head = np.asfortranarray(np.tile(head_phantom(one), np.floor_divide(shape[:3], one)))
    image, waves = np.empty(shape, np.float32, "F"), np.sin(head / 20)
    for index in np.ndindex(shape[3:]):
        noise = SIGMA * rng.standard_normal((2, *head.shape[::-1]), np.float32).T
        clean = head * (1 + rng.uniform(-0.4, 0.4) * waves) if index else head
        image[..., *index] = np.hypot(clean + noise[..., 0], noise[..., 1])
    return image


rows = []
for shape in SHAPES:
    with tempfile.TemporaryDirectory() as folder:
        scan = save(simulate(shape), Path(folder, "scan.nii"))
        seconds, megabytes = run_command("denoise", scan, "-o", Path(folder, "clean.nii"))
    millions = np.prod(shape) / 1e6
    rows.append(
        ["×".join(map(str, shape)), f"{4 * millions:.0f}", f"{seconds:.1f}", seconds / millions, f"{megabytes:.0f}"]
    )
header = ["The command, `.nii` to `.nii`", "Image, MB", "Seconds", "For a million voxels", "Peak memory, MB"]
publish_table("benchmarks.md", "scaling", header, rows)
