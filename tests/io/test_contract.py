"""What every format that is read and written promises."""

import gzip
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from riciannet import InputError
from riciannet.cli import main
from riciannet.io import FORMATS, paths_written, read_scan, write_scan
from riciannet.scan import Scan

SUFFIXES = [suffix for entry in FORMATS if entry.writer for suffix in entry.suffixes]
every_suffix = pytest.mark.parametrize("suffix", SUFFIXES)


def shapes(suffix):
    return [(11, 9)] if suffix == ".png" else [(11, 9), (11, 9, 1), (11, 9, 3), (3, 11, 9, 4), (11, 9, 1, 3)]


def example(suffix):
    return Scan(np.random.default_rng(0).random((64, 48) if suffix == ".png" else (32, 24, 6), np.float32))


@st.composite
def affines(draw):
    random = np.random.default_rng(draw(st.integers(0, 999)))
    turn = Rotation.random(rng=random).as_matrix() if draw(st.booleans()) else np.eye(3)[random.permutation(3)]
    affine = np.eye(4)
    affine[:3] = np.c_[turn * random.uniform(0.3, 5, 3) * random.choice([-1, 1], 3), random.uniform(-99, 99, 3)]
    return affine


@every_suffix
@given(st.data(), affines(), st.sampled_from([1e-9, 1, 7e4, -300]))
def test_values_geometry_and_volumes_survive(suffix, data, affine, scale):
    voxels = scale * np.random.default_rng(0).random(data.draw(st.sampled_from(shapes(suffix))), np.float32)
    scan = Scan.placed(voxels, affine, time_step=2.5)
    with tempfile.TemporaryDirectory() as folder:
        write_scan(scan, Path(folder, f"a{suffix}"))
        again = read_scan(Path(folder, f"a{suffix}"))
    assert again.voxels.dtype == np.float32
    np.testing.assert_allclose(again.volumes, scan.volumes, rtol=0, atol=abs(scale) * 1e-5 * (suffix == ".png"))
    if suffix != ".npy":
        np.testing.assert_allclose(again.affine, affine, atol=1e-4)
        np.testing.assert_allclose(again.voxel_size[: voxels.ndim], scan.voxel_size[: voxels.ndim], rtol=1e-5)
        assert voxels.ndim < 4 or again.time_step == pytest.approx(2.5)


@every_suffix
@pytest.mark.parametrize("case", [str.lower, str.upper, str.title])
def test_suffixes_match_in_any_case_and_only_announced_files_appear(tmp_path, suffix, case):
    path = tmp_path / f"My scan.v2{case(suffix)}"
    write_scan(example(suffix), path)
    assert path in set(tmp_path.iterdir()) <= set(paths_written(path))
    np.testing.assert_allclose(read_scan(path).volumes, example(suffix).volumes, atol=1e-4)


@every_suffix
@pytest.mark.parametrize("damage", ["empty", "header", "half", "tail", "other format"])
def test_damage_gets_one_line_and_no_output(tmp_path, capfd, suffix, damage):
    path = tmp_path / f"broken{suffix}"
    write_scan(example(suffix), path)
    largest = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    whole = largest.read_bytes()
    kept = {"empty": 0, "header": 40, "half": len(whole) // 2, "tail": len(whole) * 9 // 10}
    largest.write_bytes(whole[: kept[damage]] if damage in kept else b"%PDF-1.4 a letter\n" * 60)
    before = set(tmp_path.iterdir())
    assert main(["denoise", str(path), "-o", str(tmp_path / "out.nii")]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert path.name in line and set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("suffix", [".nii.gz", ".mgz", ".img.gz", ".nrrd", ".png"])
def test_a_flipped_bit_in_compressed_data_is_noticed(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_scan(example(suffix), path)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_scan(path)


@pytest.mark.parametrize("side, cause", [(1500, "claims"), (30000, "limit")])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".mgh", ".mha", ".npy", ".nrrd"])
def test_a_boastful_header_is_refused_without_allocating(tmp_path, suffix, side, cause):
    path = tmp_path / f"a{suffix}"
    write_scan(example(suffix), path)
    content = gzip.decompress(path.read_bytes()) if suffix == ".nii.gz" else path.read_bytes()
    spell = {
        ".mgh": lambda shape: np.array(shape, ">i4").tobytes(),
        ".npy": lambda shape: f"{shape}, }}".ljust(30).encode(),
        **dict.fromkeys([".mha", ".nrrd"], lambda shape: " ".join(map(str, shape)).encode()),
    }.get(suffix, lambda shape: np.array(shape, "<i2").tobytes())
    assert spell((32, 24, 6)) in content
    content = content.replace(spell((32, 24, 6)), spell((side,) * 3), 1)
    path.write_bytes(gzip.compress(content) if suffix == ".nii.gz" else content)
    tracemalloc.start()
    with pytest.raises(InputError, match=f"{cause}|damaged"):
        read_scan(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


@every_suffix
def test_a_full_disk_gets_one_line_and_harms_nothing(head, tmp_path, capfd, suffix):
    resource = pytest.importorskip("resource")
    source, target = head.save(tmp_path / "in.nii", head.noisy[..., 9]), tmp_path / f"out{suffix}"
    target.write_text("mine")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        code = main(["denoise", str(source), "-o", str(target), "--method", "fast", "--force"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (line,) = capfd.readouterr().err.splitlines()
    assert code == 2 and f"{target}: cannot be written" in line
    assert set(tmp_path.iterdir()) == {source, target} and target.read_text() == "mine"
