"""Adam on the cosine coefficients of each kernel.

Neighbouring taps of a wide kernel see almost the same input, so their gradients move together and Adam's rate for each
tap helps little. A kernel's frequencies are nearly independent.
"""

from functools import cache, reduce

import numpy as np
import torch
from torch import Tensor

from riciannet.physics.spectrum import cosine_basis


class DctAdam(torch.optim.Adam):
    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        parameters = (parameter for group in self.param_groups for parameter in group["params"])
        kernels = [parameter for parameter in parameters if parameter.ndim > 2 and parameter.grad is not None]
        # Only the change is transformed back, so rounding does not wear the weights.
        weights = [kernel.clone() for kernel in kernels]
        for kernel in kernels:
            kernel.zero_().grad.copy_(_transform(kernel.grad))
        super().step()
        for kernel, weight in zip(kernels, weights, strict=True):
            kernel.copy_(weight + _transform(kernel, inverse=True))


def _transform(kernel: Tensor, inverse: bool = False) -> Tensor:
    basis = _basis(kernel.shape[2:], kernel.device)
    return (kernel.flatten(2) @ (basis if inverse else basis.T)).view(kernel.shape)


@cache
def _basis(shape: torch.Size, device: torch.device) -> Tensor:
    """The orthonormal DCT-II of all the taps, a frequency to a row."""
    return torch.tensor(reduce(np.kron, map(cosine_basis, shape)), dtype=torch.float32, device=device)
