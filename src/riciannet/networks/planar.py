"""Convolutions within or across slices as 2-D ones, which ONNX Runtime runs up to twice as fast as 3-D ones."""

from collections.abc import Sequence

from torch import Tensor


def regroup(features: Tensor, sizes: Sequence[int], channels: int) -> Tensor:
    """The same cells as a batch of images of these `sizes`. With channels last in memory, nothing is copied.

    The caller knows the shape, since asking rounded features for theirs would turn them back into floats.
    """
    cells = features.permute(0, *range(2, features.ndim), 1).reshape(-1, *sizes, channels)
    return cells.permute(0, len(sizes) + 1, *range(1, len(sizes) + 1))


def flatten_kernel(weight: Tensor, padding: tuple[int, ...]) -> tuple[Tensor, tuple[int, ...]]:
    """Without an axis on which it has one tap."""
    return (weight[:, :, 0], padding[1:]) if weight.shape[2] == 1 else (weight[..., 0], padding[:2])
