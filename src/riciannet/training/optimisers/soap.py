"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner (Vyas et al., arXiv 2409.11321)."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from riciannet.training.axes import transform_axes

_MOMENTUM = 0.95
_VARIANCE_DECAY = 0.99
_STEPS_PER_BASIS = 20


class Soap(torch.optim.Optimizer):
    """A convolution's weight counts as a tensor of outputs × inputs × taps. Vectors get plain Adam."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                direction = _direction(_as_modes(parameter.grad), self.state[parameter])
                if direction.ndim > 1:
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(direction.reshape(parameter.shape), alpha=group["lr"])


def _as_modes(gradient: Tensor) -> Tensor:
    return (gradient.flatten(2) if gradient.ndim > 2 else gradient).squeeze().contiguous()


def _direction(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    if not state:
        sizes = gradient.shape if gradient.ndim > 1 else ()
        state.update(
            count=0,
            mean=torch.zeros_like(gradient),
            variance=torch.zeros_like(gradient),
            covariances=[gradient.new_zeros(size, size) for size in sizes],
            bases=[torch.eye(size, device=gradient.device) for size in sizes],
        )
    for mode, covariance in enumerate(state["covariances"]):
        rows = gradient.movedim(mode, 0).flatten(1)
        covariance.addmm_(rows, rows.T, beta=_VARIANCE_DECAY, alpha=1 - _VARIANCE_DECAY)
    if state["count"] % _STEPS_PER_BASIS == 0:
        _refresh_bases(state)
    state["count"] += 1

    rotated = transform_axes(gradient, state["bases"])
    state["mean"].lerp_(rotated, 1 - _MOMENTUM)
    state["variance"].lerp_(rotated.square(), 1 - _VARIANCE_DECAY)
    unbias = (1 - _VARIANCE_DECAY ** state["count"]) ** 0.5 / (1 - _MOMENTUM ** state["count"])
    direction = state["mean"] / state["variance"].sqrt().add_(1e-10)
    return transform_axes(direction.mul_(unbias), [basis.T for basis in state["bases"]])


def _refresh_bases(state: dict[str, Any]) -> None:
    """Take the covariances' present eigenvectors, and carry both moments over to them."""
    bases = [torch.linalg.eigh(covariance.double()).eigenvectors.T.float() for covariance in state["covariances"]]
    changes = [new @ old.T for old, new in zip(state["bases"], bases, strict=True)]
    state["mean"] = transform_axes(state["mean"], changes)
    state["variance"] = transform_axes(state["variance"], [change.square() for change in changes])
    state["bases"] = bases
