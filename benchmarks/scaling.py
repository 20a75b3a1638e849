"""How the command's time and memory grow: python benchmarks/scaling.py [OPTION...]"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import noisy_phantom, run_command, save

head, small = noisy_phantom(), noisy_phantom((64, 64, 36))
cases = [(head, (1, 1, 1)), (head, (2, 1, 5)), (small[..., None], (1, 1, 1, 30)), (small[..., None], (1, 1, 1, 300))]
for volume, copies in cases:
    with tempfile.TemporaryDirectory() as folder:
        image = np.tile(volume, copies)
        scan = save(image, Path(folder, "scan.nii"))
        seconds, megabytes = run_command("denoise", scan, "-o", Path(folder, "clean.nii"), *sys.argv[1:])
    millions, allowed = image.size / 1e6, 4 * image.nbytes / 1e6 + 500
    print(f"{image.shape!s:20} {millions:5.1f} M voxels {seconds:6.1f} s, {seconds / millions:.2f} s per M", end="; ")
    print(f"{megabytes:5.0f} MB of {allowed:.0f} allowed")
