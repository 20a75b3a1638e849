"""All the randomness of training, drawn from one seed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from riciannet.training.axes import transform_axes


class Rng(np.random.Generator):
    """NumPy's generator for single numbers, and torch's for whole arrays on the training device."""

    def __init__(self, seed: int, device: str = "cpu") -> None:
        super().__init__(np.random.PCG64(seed))
        self.device = device
        self._arrays = torch.Generator(device).manual_seed(seed)

    def reseed(self, *seed: int) -> None:
        self.bit_generator.state = np.random.PCG64(seed).state
        self._arrays.manual_seed(int(self.integers(2**62)))

    def bernoulli(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, options: Sequence[Any] | np.ndarray) -> Any:
        return options[int(self.integers(len(options)))]

    def log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.random())

    def tensor(self, values: Any) -> Tensor:
        return torch.from_numpy(np.array(values, np.float32)).to(self.device, non_blocking=True)

    def white(self, shape: Sequence[int]) -> Tensor:
        return torch.randn(tuple(shape), generator=self._arrays, device=self.device)

    def field(self, shape: Sequence[int], scale: float, thickness: float = 1.0) -> Tensor:
        """A smooth random field of about unit variance that changes over `scale` pixels."""
        matrices = []
        for size, spacing in zip(shape, (thickness, 1, 1), strict=True):
            positions = np.arange(size) * min(spacing / scale, 2) + 1 + self.random()
            weights = np.exp(-1.5 * (positions[:, None] - np.arange(int(positions[-1]) + 3)) ** 2)
            matrices.append(self.tensor(weights / np.linalg.norm(weights, axis=1, keepdims=True)))
        return transform_axes(self.white([matrix.shape[1] for matrix in matrices]), matrices)
