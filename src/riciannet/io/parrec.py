"""Philips's PAR/REC, in displayed values."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.fileholders import FileHolder
from nibabel.parrec import PARRECImage

from riciannet.errors import InputError
from riciannet.io import files
from riciannet.io.entry import Entry
from riciannet.io.nibabel_images import from_nibabel
from riciannet.scan import Part, Scan, VolumeLabel

_PARTS: dict[int, Part] = {0: "magnitude", 1: "real", 2: "imaginary", 3: "phase"}  # by image_type_mr


def find(path: Path) -> list[Entry]:
    own = path.suffix.lower()
    header, data = (files.required_companion(path, own, suffix) for suffix in (".par", ".rec"))
    holders = {"header": FileHolder(str(header)), "image": FileHolder(str(data))}
    image = PARRECImage.from_file_map(holders, mmap=False, strict_sort=True)
    files.check_file_holds(data, image.shape, image.get_data_dtype().itemsize)
    rows = image.header.image_defs[image.header.get_sorted_slice_indices()].reshape(-1, image.shape[2])
    is_weighted = image.header.general_info["diffusion"] and "diffusion" in rows.dtype.names
    table = np.zeros((*rows.shape, 4))
    if is_weighted:  # directions run to the back, the head and the left
        table = np.dstack([rows["diffusion_b_factor"], rows["diffusion"][..., [2, 0, 1]] * [-1, -1, 1]])
    is_directed = table[..., 1:].any(-1)
    is_trace = (table[..., 0] > 1) & ~is_directed & is_directed.any()
    labels = np.stack([rows["image_type_mr"], rows["echo number"], is_trace], -1)
    if (labels != labels[:, :1]).any():
        raise InputError("its slices do not form whole volumes of one kind")
    kinds = [tuple(label) for label in labels[:, 0].tolist()]
    several_echoes = len({echo for _, echo, _ in kinds}) > 1
    entries = []
    for kind, echo, trace in dict.fromkeys(kinds):
        words = f"e{echo}" * several_echoes, _PARTS.get(kind, f"map{kind}") * bool(kind), "trace" * trace
        name = "_".join(filter(None, words))
        chosen = [volume for volume, label in enumerate(kinds) if label == (kind, echo, trace)]
        reason = f"its type is {_PARTS.get(kind, 'a derived map')}" * bool(kind)
        echo_time = float(rows["echo_time"][chosen[0], 0]) / 1000 or None
        label = VolumeLabel(_PARTS.get(kind, "derived"), echo_time=echo_time, reason=reason)
        load = partial(_load, image, label, chosen, table[chosen, 0])
        entries.append(Entry(name, (header, data), load, label, acquisition=(header, len(chosen), trace)))
    return entries


def _load(image: Any, label: VolumeLabel, volumes: list[int], gradients: np.ndarray) -> Scan:
    scan = from_nibabel(image)
    if scan.voxels.ndim > 3 and len(volumes) < scan.voxels.shape[3]:
        scan = scan.with_voxels(scan.voxels[..., volumes])
    scan = replace(scan, voxels=scan.volumes, labels=(label,), header=None)
    return scan.with_gradients(gradients) if gradients[:, 0].any() else scan
