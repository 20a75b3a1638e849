"""100 scans through the command, beside the same library calls in a loop: python benchmarks/batch.py"""

import tempfile
from pathlib import Path

import nibabel as nib
from measure import TINY, best_time, noisy_phantom, run_command, save

from riciannet import denoise

with tempfile.TemporaryDirectory() as folder:
    image = noisy_phantom((32, 32, 8) if TINY else (128, 128, 40))
    scans = [save(image, Path(folder, f"{number}.nii.gz")) for number in range(2 if TINY else 100)]
    loop, _ = best_time(lambda: [denoise(nib.load(scan)).to_filename(Path(folder, "one.nii.gz")) for scan in scans], 1)
    command, megabytes = run_command("denoise", *scans, "-o", Path(folder, "out"), "--quiet")
print(f"command {command:.1f} s and {megabytes:.0f} MB; loop {loop:.1f} s: {command / loop:.2f} x")
