"""The product stores and sends nothing that was not asked for, and puts no name into its files."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import riciannet

OFFLINE = ["unshare", "--map-root-user", "--net"]
START = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # a new namespace's loopback is down

def run(main, line):
    assert main(line.split()) == 0, line
"""
# The namespace counts each attempt to reach another machine, or a name server on this one.
END = """
rows = [line.split() for line in open("/proc/net/snmp")]
counts = {name: value for names, values in zip(rows[::2], rows[1::2]) for name, value in zip(names, values)}
assert counts["OutNoRoutes"] == counts["NoPorts"] == "0", counts
"""
COMMANDS = """
from riciannet.cli import ants, dwidenoise, main
run(main, "denoise scan.nii -o asked/a.nii.gz --method fast --report asked/a.html")
run(main, "denoise dicom -o asked/dicom --method fast")
run(main, "denoise scan.nii -o asked/batch/ --format mha --method unlm --report asked/index.html")
run(main, "bids raw asked/bids participant --method fast")
run(main, "estimate scan.nii")
run(main, "simulate scan.nii -o asked/noisy.nii --percent 3")
run(main, "evaluate scan.nii -o asked/scores --methods fast")
from riciannet.workflows import demo
demo.head_phantom = lambda full=demo.head_phantom: full((64, 64, 4))
run(main, "demo -o asked/demo.png")
run(ants.main, "-i scan.nii -o asked/ants.nii")
run(dwidenoise.main, "scan.nii asked/mrtrix.mif")
run(main, "pack data -o asked/data.npz")
run(main, "train recipe.toml --data data -o asked/run --threads 1")
"""
LIBRARY = """
import nibabel, riciannet
riciannet.denoise(nibabel.load("scan.nii"), method="fast")
"""
WORKERS = """
import dask, distributed
dask.config.set(temporary_directory="asked")
here = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **here) as cluster:
    from riciannet.cli import main  # only now, so that the worker inherits nothing from it
    run(main, f"denoise scan.nii -o asked/out --method fast --scheduler {cluster.scheduler_address}")
"""


@pytest.mark.parametrize("script", [COMMANDS, LIBRARY, WORKERS], ids=["commands", "library", "workers"])
def test_nothing_is_stored_or_sent_unasked(head, tmp_path, dicom_series, script):
    if not shutil.which(OFFLINE[0]) or subprocess.run([*OFFLINE, "true"]).returncode:
        pytest.skip("needs a network namespace")
    work, home, temporary = (tmp_path / name for name in ("work", "home", "temporary"))
    for folder in (work / "asked", home, temporary):
        folder.mkdir(parents=True)
    for name in ("scan.nii", "raw/sub-1/anat/sub-1_T1w.nii"):
        head.save(work / name, head.noisy[..., 8:11])
    head.save(work / "data/train/head.nii", head.clean)
    dicom_series(work / "dicom", head.noisy[..., 8:11])
    (work / "raw/dataset_description.json").write_text("{}")
    shutil.copy(Path(__file__).parent / "training/format_1/recipe.toml", work)
    before = set(tmp_path.rglob("*"))
    source = Path(riciannet.__file__).parents[1]
    environment = {"HOME": home, "TMPDIR": temporary, "PATH": os.environ["PATH"], "PYTHONPATH": source}
    subprocess.run([*OFFLINE, sys.executable, "-c", START + script + END], cwd=work, env=environment, check=True)
    stored = {path for path in set(tmp_path.rglob("*")) - before if work / "asked" not in path.parents}
    assert stored <= {temporary / "torchinductor_root"}  # importing torch's optimisers makes this empty folder
    assert not list(work.rglob(".riciannet-*"))


def test_no_file_of_a_batch_holds_a_name_but_the_summary_and_the_index(command, head, tmp_path, dicom_series):
    folder, out = tmp_path / "Quux", tmp_path / "out"
    sources = [head.save(folder / name / "Zebedee.nii.gz", head.noisy[..., 8:11]) for name in ("Quux1", "Quux2")]
    sources[0].with_name("Zebedee.json").write_text(json.dumps({"PatientName": "Zebedee", "FlipAngle": 8}))
    dicom_series(folder / "Zebedee^Quux", head.noisy[..., 8:11])
    options = "--format", ".nii.gz", "--method", "fast", "--noise-map", out / "maps", "--report", out / "index.html"
    arguments = "denoise", *sources, folder / "Zebedee^Quux", "-o", out, *options
    command(*arguments)
    files = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    contents = {
        path.name: data + (gzip.decompress(data) if path.suffix == ".gz" else b"") for path, data in files.items()
    }
    named = {name for name, content in contents.items() if b"Zebedee" in content or b"Quux" in content}
    assert named == {"riciannet-summary.csv", "index.html"}
    assert command(*arguments).err == "3 up to date\n"
