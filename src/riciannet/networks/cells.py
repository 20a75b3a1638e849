"""Volumes as cells of 2×2×2 voxels, on which the networks work."""

from torch import Tensor


def to_cells(volume: Tensor) -> Tensor:
    """(batch, 1, 2d, 2h, 2w) to (batch, 8, d, h, w): convolutions run much faster on channels than with strides."""
    batch, _, depth, height, width = volume.shape
    cells = volume.reshape(batch, depth // 2, 2, height // 2, 2, width // 2, 2).permute(0, 1, 3, 5, 2, 4, 6)
    return cells.reshape(batch, depth // 2, height // 2, width // 2, 8).permute(0, 4, 1, 2, 3)


def to_voxels(cells: Tensor) -> Tensor:
    """The inverse of `to_cells`. Every 8 channels become one."""
    batch, _, depth, height, width = cells.shape
    volume = cells.reshape(-1, 2, 2, 2, depth, height, width).permute(0, 4, 1, 5, 2, 6, 3)
    return volume.reshape(batch, -1, 2 * depth, 2 * height, 2 * width)
