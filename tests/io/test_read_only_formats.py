"""MINC, AFNI and PAR/REC, which no library here writes: the files are put together from their specifications."""

import gzip
import re

import h5py
import nibabel as nib
import numpy as np
import pytest
from scipy.io import netcdf_file

from riciannet import InputError, denoise
from riciannet.io import find_entries, read_scan, write_scan

STEPS, STARTS = (2.0, 1.5, 3.0), (-20.0, 8.0, 5.0)
MINC_AXES = ("time", "zspace", "yspace", "xspace")
MINC_AFFINE = nib.affines.from_matvec(np.diag(STEPS)[:, ::-1], STARTS)
AFNI_AFFINE = nib.affines.from_matvec(np.diag(STEPS) * [-1, -1, 1], np.multiply(STARTS, [-1, -1, 1]))


@pytest.fixture
def levels(head):
    """Two volumes of stored numbers. Each file scales them by a half."""
    return np.stack([head.noisy[12:44, 20:44, 7:11], head.noisy[12:44, 20:44, 10:14]], -1).round().astype("<i2")


def describe_minc_axis(name):
    if name == "time":
        return {"spacing": b"regular__", "step": 2.0, "start": 0.0}
    axis = "xyz".index(name[0])
    return {"spacing": b"regular__", "step": STEPS[axis], "start": STARTS[axis], "direction_cosines": np.eye(3)[axis]}


def save_minc1(folder, levels):
    with netcdf_file(folder / "a.mnc", "w") as file:
        for name, size in zip(MINC_AXES, levels.T.shape, strict=True):
            file.createDimension(name, size)
            axis = file.createVariable(name, "d", (name,))
            for key, value in describe_minc_axis(name).items():
                setattr(axis, key, value)
        image = file.createVariable("image", "h", MINC_AXES)
        image[:], image.signtype, image.valid_range = levels.T, b"signed__", np.array([0.0, 1000])
        file.createVariable("image-min", "d", MINC_AXES[:2])[:] = 0
        file.createVariable("image-max", "d", MINC_AXES[:2])[:] = 500
    return folder / "a.mnc"


def save_minc2(folder, levels):
    with h5py.File(folder / "a.mnc", "w") as file:
        for name, size in zip(MINC_AXES, levels.T.shape, strict=True):
            axis = file.create_dataset(f"minc-2.0/dimensions/{name}", data=0)
            axis.attrs.update(describe_minc_axis(name) | {"length": size, "spacing": np.bytes_("regular__")})
        ends = np.zeros(levels.T.shape[:2])
        for name, values in (("image", levels.T), ("image-min", ends), ("image-max", ends + 500)):
            array = file.create_dataset(f"minc-2.0/image/0/{name}", data=values)
            array.attrs["dimorder"] = np.bytes_(",".join(MINC_AXES[: values.ndim]))
        file["minc-2.0/image/0/image"].attrs["valid_range"] = [0.0, 1000]
    return folder / "a.mnc"


def save_afni(folder, levels):
    numbers = {
        "DATASET_RANK": [3, levels.shape[3]],
        "DATASET_DIMENSIONS": levels.shape[:3],
        "TAXIS_NUMS": [levels.shape[3], 0, 77002],
        "BRICK_TYPES": [1] * levels.shape[3],
        "BRICK_FLOAT_FACS": [0.5] * levels.shape[3],
        "TAXIS_FLOATS": [0.0, 2.0],
        "DELTA": STEPS,
        "IJK_TO_DICOM_REAL": np.c_[np.diag(STEPS), STARTS].ravel().tolist(),
    }
    blocks = [("string", "BYTEORDER_STRING", 10, "'LSB_FIRST~")]
    for name, values in numbers.items():
        blocks.append(("float" if isinstance(values[0], float) else "integer", name, len(values), *values))
    lines = ("\ntype = {}-attribute\nname = {}\ncount = {}\n".format(*b) + " ".join(map(str, b[3:])) for b in blocks)
    (folder / "a+orig.HEAD").write_text("\n".join(lines) + "\n")
    (folder / "a+orig.BRIK.gz").write_bytes(gzip.compress(levels.tobytes("F")))
    return folder / "a+orig.HEAD"


def save_parrec(folder, levels, volumes=({"dynamic": 1}, {"dynamic": 2})):
    """Version 4.2, axial. `volumes` says what sets each volume apart."""
    width, height, slices, _ = levels.shape
    usual = {"echo": 1, "dynamic": 1, "type": 0, "b": 0, "b number": 1, "gradient": 1, "direction": (0, 0, 0)}
    volumes = [usual | volume for volume in volumes]
    general = {
        "Max. number of slices/locations": slices,
        "Max. number of echoes": max(volume["echo"] for volume in volumes),
        "Max. number of dynamics": max(volume["dynamic"] for volume in volumes),
        "Max. number of diffusion values": max(volume["b number"] for volume in volumes),
        "Max. number of gradient orients": max(volume["gradient"] for volume in volumes),
        "Diffusion         <0=no 1=yes> ?": int(any(volume["b"] for volume in volumes)),
        "Dynamic scan      <0=no 1=yes> ?": int(volumes[-1]["dynamic"] > 1),
        "Repetition time [ms]": 2000,
        "Angulation midslice(ap,fh,rl)[degr]": "0 0 0",
        "Off Centre midslice(ap,fh,rl) [mm]": "0 0 0",
    }
    lines = ["# Research image export tool     V4.2", *(f". {key} : {value}" for key, value in general.items()), "#"]
    for t, volume in enumerate(volumes):
        for z in range(slices):
            row = [z + 1, volume["echo"], volume["dynamic"], 1, volume["type"], 2, t * slices + z, 16, 100]
            row += [width, height, 0, 0.5, 1, *[0] * 8, STEPS[2], 0, 0, 1, 0, 2, *STEPS[:2], 10 * volume["echo"]]
            row += [0, 0, volume["b"], 1, 90, *[0] * 5, volume["b number"], volume["gradient"], 0, 0]
            lines.append(" ".join(map(str, [*row, *volume["direction"], 1])))
    (folder / "a.PAR").write_text("\n".join(lines) + "\n")
    (folder / "a.REC").write_bytes(levels.tobytes("F"))
    return folder / "a.PAR"


every_format = pytest.mark.parametrize("save", [save_minc1, save_minc2, save_afni, save_parrec])


@pytest.mark.parametrize("save", [save_minc1, save_minc2])
def test_minc_has_its_axes_in_reverse_and_time_comes_last(tmp_path, levels, save):
    scan = read_scan(save(tmp_path, levels))
    np.testing.assert_allclose(scan.voxels, levels.transpose(2, 1, 0, 3) / 2, atol=1e-4)
    np.testing.assert_allclose(scan.affine, MINC_AFFINE)


def test_afni_is_read_by_either_of_its_files(tmp_path, levels):
    for path in (save_afni(tmp_path, levels), tmp_path / "a+orig.BRIK.gz"):
        scan = read_scan(path)
        assert np.array_equal(scan.voxels, levels / 2) and np.allclose(scan.affine, AFNI_AFFINE)
        assert scan.time_step == 2


def test_parrec_gives_displayed_values(tmp_path, levels):
    scan = read_scan(save_parrec(tmp_path, levels))
    assert np.array_equal(scan.voxels, levels / 2) and scan.voxel_size == STEPS and scan.time_step == 2
    assert nib.aff2axcodes(scan.affine) == tuple("LPS")


def test_parrec_keeps_echoes_and_phase_apart(tmp_path, levels):
    volumes = [{}, {"echo": 2}, {"type": 3}, {"echo": 2, "type": 3}]
    stored = np.concatenate([levels, levels + 7], -1)
    entries = {entry.name: entry for entry in find_entries(save_parrec(tmp_path, stored, volumes))}
    for t, name in enumerate(["e1", "e2", "e1_phase", "e2_phase"]):
        assert np.array_equal(entries[name].load().voxels, stored[..., t] / 2)
        assert (entries[name].is_magnitude, entries[name].label.echo_time) == (t < 2, [0.01, 0.02][t % 2])


def test_parrec_gradients_reach_the_files_without_the_trace(tmp_path, levels):
    weighted = {"b": 1000, "b number": 2}
    volumes = [{}, weighted | {"direction": (0.6, 0.8, 0)}, weighted | {"gradient": 2, "direction": (0, 0.6, -0.8)}]
    path = save_parrec(tmp_path, np.tile(levels, 2), [*volumes, weighted | {"gradient": 3}])
    series, trace = find_entries(path)
    write_scan(series.load(), tmp_path / "b.nii")
    assert trace.name == "trace" and (tmp_path / "b.bval").read_text() == "0 1000 1000\n"
    # The file's order is (back, head, left). The image's axes are (left, back, head), and FSL negates the first.
    assert (tmp_path / "b.bvec").read_text() == "0 0 0.8\n0 0.6 0\n0 0.8 0.6\n"


@every_format
def test_the_command_and_the_library_give_one_result(command, tmp_path, levels, save):
    path = save(tmp_path, levels)
    command("denoise", path, "-o", tmp_path / "b.nii", "--method", "fast", "--sigma", 6)
    image, written = nib.load(path), nib.load(tmp_path / "b.nii")
    result = denoise(image, sigma=6, method="fast")
    assert type(result) is type(image) and np.allclose(written.affine, image.affine)
    voxels = np.moveaxis(result.get_fdata(), 0, -1) if path.suffix == ".mnc" else result.get_fdata()
    np.testing.assert_allclose(written.get_fdata(), voxels, atol=1e-3)
    assert np.std(voxels - read_scan(path).voxels) > 2


@every_format
@pytest.mark.filterwarnings("ignore:PAR/REC version")
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.9])
def test_any_file_cut_short_is_refused(tmp_path, levels, save, kept):
    path = save(tmp_path, levels)
    for file in list(tmp_path.iterdir()):
        whole = file.read_bytes()
        file.write_bytes(whole[: int(kept * len(whole))])
        with pytest.raises(InputError, match=re.escape(path.name)):
            read_scan(path)
        file.write_bytes(whole)
