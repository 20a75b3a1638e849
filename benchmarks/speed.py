"""Time and quality beside DIPY's nlmeans: python benchmarks/speed.py [CLEAN_HEAD.nii.gz]

The head has values from 0 to 255, as BrainWeb's does. Without one, a phantom of the same size is used.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import nibabel as nib
from dipy.denoise.nlmeans import nlmeans
from measure import HEAD_SHAPE, SIGMA, best_time, run_command, save

from riciannet import denoise
from riciannet.evaluation.metrics import psnr
from riciannet.physics.phantom import head_phantom
from riciannet.physics.simulation import add_noise

head = nib.load(sys.argv[1]).get_fdata(dtype="f4") if sys.argv[1:] else head_phantom(HEAD_SHAPE)
middle = head.shape[2] // 2
for clean in (head, head[:, :, middle - 12 : middle + 12], head[:, :, middle : middle + 1]):
    noisy = add_noise(clean, SIGMA)
    runs = {"DIPY, told sigma": partial(nlmeans, noisy, SIGMA)}
    runs |= {method: partial(denoise, noisy, method=method) for method in ("default", "fast")}
    print(f"\n{clean.shape}")
    peer = None
    for name, work in runs.items():
        seconds, image = best_time(work, 2)
        peer = peer or seconds
        print(f"{name:18} {psnr(image, clean, 255, clean > 10):5.2f} dB {seconds:7.3f} s {seconds / peer:5.2f} x DIPY")

print("\nThe command, .nii.gz to .nii.gz")
with tempfile.TemporaryDirectory() as folder:
    scan = save(add_noise(head, SIGMA), Path(folder, "scan.nii.gz"))
    for method in ("default", "fast"):
        seconds, megabytes = run_command("denoise", scan, "-o", Path(folder, f"{method}.nii.gz"), "--method", method)
        print(f"{method:18} {seconds:5.2f} s {megabytes:5.0f} MB")
print(f"{'--help':18} {run_command('--help')[0]:5.2f} s")
