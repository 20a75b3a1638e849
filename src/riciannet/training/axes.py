"""Separable linear maps."""

from torch import Tensor


def transform_axes(volume: Tensor, matrices: list[Tensor]) -> Tensor:
    """Multiply each axis of a tensor by its matrix."""
    for matrix in matrices:  # each product moves the first axis to the end
        volume = (volume.flatten(1).T @ matrix.T).reshape(*volume.shape[1:], -1)
    return volume
