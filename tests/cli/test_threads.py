"""A scheduler's limit on threads holds through each command, for the workers and for BLAS."""

import json
import os
import subprocess
import sys

import pytest

PROBE = """
import importlib, json, sys
import riciannet.cli.startup as startup

def spy(start=startup.import_library):
    start()
    from riciannet import api
    from riciannet.runtime import workers
    workers.joblib.cpu_count = lambda: 8
    api.Workers = lambda threads, progress: asked.append(threads) or workers.Workers(threads, progress)

asked, startup.import_library = [], spy
assert importlib.import_module(sys.argv[1]).main(sys.argv[2:]) == 0
from threadpoolctl import threadpool_info
print(json.dumps([asked, [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]]))
"""


@pytest.mark.parametrize(
    "line, variables, threads",
    [
        ("riciannet.cli denoise a.nii -o b.nii", {}, 8),
        ("riciannet.cli denoise a.nii -o b/", {"OMP_NUM_THREADS": "3,1", "NSLOTS": "5"}, 3),
        ("riciannet.cli estimate a.nii --threads 4", {"NSLOTS": "2"}, 4),
        ("riciannet.cli evaluate a.nii -o b --methods fast", {"NSLOTS": "2"}, 2),
        ("riciannet.cli.ants -i a.nii -o b.nii", {"NSLOTS": "1"}, 1),
        ("riciannet.cli.dwidenoise a.nii b.nii", {"MRTRIX_NTHREADS": "3"}, 3),
    ],
)
def test_the_environment_limits_the_threads(head, tmp_path, line, variables, threads):
    head.save(tmp_path / "a.nii", head.noisy[..., 8:11])
    others = {name: value for name, value in os.environ.items() if not name.endswith(("THREADS", "NSLOTS"))}
    printed = subprocess.check_output(
        [sys.executable, "-c", PROBE, *line.split()], cwd=tmp_path, env=others | variables
    )
    workers, blas = json.loads(printed.splitlines()[-1])
    assert workers == [threads] and set(blas) <= {1}
