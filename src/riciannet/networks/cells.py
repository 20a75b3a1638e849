"""Volumes as cells of 2×2×2 voxels, on which the networks work.

The axes move one at a time: ONNX Runtime has quick code only for such transposes.
"""

from torch import Tensor


def to_cells(volume: Tensor) -> Tensor:
    """(batch, 1, 2d, 2h, 2w) to (batch, 8, d, h, w): convolutions run much faster on channels than with strides."""
    batch, _, depth, height, width = volume.shape
    cells = volume.reshape(batch, -1, 2).transpose(1, 2)
    cells = cells.reshape(batch, -1, 2, width // 2).transpose(1, 2)
    cells = cells.reshape(batch, -1, 2, height // 2, width // 2).transpose(1, 2)
    cells = cells.reshape(batch, 8, depth // 2, height // 2, width // 2)
    return cells.permute(0, 2, 3, 4, 1).contiguous().permute(0, 4, 1, 2, 3)  # torch is quickest with channels last


def to_voxels(cells: Tensor) -> Tensor:
    """The inverse of `to_cells`. Every 8 channels become one."""
    batch, channels, depth, height, width = cells.shape
    count = batch * channels // 8
    volume = cells.reshape(count, 2, -1, height, width).transpose(1, 2)
    volume = volume.reshape(count, 2, -1, width).transpose(1, 2)
    volume = volume.reshape(count, 2, -1).transpose(1, 2)
    return volume.reshape(batch, -1, 2 * depth, 2 * height, 2 * width)
