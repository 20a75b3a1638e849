"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np

from riciannet.physics.phantom import head_phantom
from riciannet.physics.simulation import add_noise

TINY = bool(os.environ.get("TINY"))  # the tests run every script at a size that measures nothing
COMMAND = Path(sys.executable).with_name("riciannet")
HEAD_SHAPE = (32, 36, 24) if TINY else (181, 217, 181)
SIGMA = 12.75  # 5% of 255

# A small process in between, because a child's peak memory starts at its parent's.
_WRAPPER = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def noisy_phantom(shape=HEAD_SHAPE):
    return add_noise(head_phantom(shape), SIGMA)


def save(voxels, path):
    nib.Nifti1Image(voxels, np.eye(4)).to_filename(path)
    return path


def best_time(work, repeats=3):
    """The shortest of several runs in seconds, and the last result."""
    times = []
    for _ in range(1 if TINY else repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def run_program(*command):
    """Its seconds, and its peak memory in MB (on Linux)."""
    seconds, kibibytes = subprocess.check_output([sys.executable, "-c", _WRAPPER, *map(str, command)]).split()
    return float(seconds), int(kibibytes) * 1024 / 1e6


def run_command(*arguments):
    return run_program(COMMAND, *arguments)
