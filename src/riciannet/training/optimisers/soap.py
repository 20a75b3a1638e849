"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner (Vyas et al., arXiv 2409.11321)."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_VARIANCE_DECAY = 0.99
_STEPS_PER_BASIS = 20
_STEPS_PER_BASIS_ON_GPU = 80  # once under way: there the eigenvectors take longer than many steps


class Soap(torch.optim.Optimizer):
    """A convolution's weight counts as a tensor of outputs × inputs × taps. Vectors get plain Adam.

    Parameters of one shape are worked on as one stack, since launching so many small kernels would hold a GPU up.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self._stacks: dict[tuple[int, ...], _Stack] = {}

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    alike[parameter.shape, self.state[parameter].get("count", 0)].append(parameter)
            stacks = {}
            for parameters in alike.values():
                gradients = torch.stack([parameter.grad for parameter in parameters])
                modes = (gradients[0].flatten(2) if gradients.ndim > 3 else gradients[0]).squeeze().shape
                gradients = gradients.reshape(len(parameters), *modes)
                key = tuple(map(id, parameters))
                stacks[key] = self._stacks.get(key) or _Stack([self.state[one] for one in parameters], gradients[0])
                directions = stacks[key].advance(gradients).reshape(-1, *parameters[0].shape)
                if len(modes) > 1:
                    torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_sub_(parameters, directions.unbind(), alpha=group["lr"])
            self._stacks = stacks


class _Stack:
    """The states of several parameters. Each one's own state, which a checkpoint stores, becomes a view of it."""

    def __init__(self, states: list[dict[str, Any]], gradient: Tensor) -> None:
        sizes = gradient.shape if gradient.ndim > 1 else ()
        for state in states:
            if not state:
                state.update(
                    count=0,
                    mean=torch.zeros_like(gradient),
                    variance=torch.zeros_like(gradient),
                    covariances=[gradient.new_zeros(size, size) for size in sizes],
                    bases=[torch.eye(size, device=gradient.device) for size in sizes],
                )
        self.states = states
        self.mean, self.variance = (torch.stack([state[name] for state in states]) for name in ("mean", "variance"))
        self.covariances, self.bases = (
            [torch.stack([state[name][mode] for state in states]) for mode in range(len(sizes))]
            for name in ("covariances", "bases")
        )
        for number, state in enumerate(states):
            state.update(mean=self.mean[number], variance=self.variance[number])
            state.update(
                covariances=[one[number] for one in self.covariances], bases=[one[number] for one in self.bases]
            )

    def advance(self, gradients: Tensor) -> Tensor:
        """Take the gradients in, and return the directions."""
        for mode, covariance in enumerate(self.covariances, 1):
            rows = gradients.movedim(mode, 1).flatten(2)
            covariance.baddbmm_(rows, rows.mT, beta=_VARIANCE_DECAY, alpha=1 - _VARIANCE_DECAY)
        count = self.states[0]["count"]
        if count % (_STEPS_PER_BASIS_ON_GPU if gradients.is_cuda and count > 100 else _STEPS_PER_BASIS) == 0:
            self._refresh_bases()
        for state in self.states:
            state["count"] = count + 1

        rotated = _transform(gradients, self.bases)
        self.mean.lerp_(rotated, 1 - _MOMENTUM)
        self.variance.lerp_(rotated.square(), 1 - _VARIANCE_DECAY)
        unbias = (1 - _VARIANCE_DECAY ** (count + 1)) ** 0.5 / (1 - _MOMENTUM ** (count + 1))
        directions = (self.mean / self.variance.sqrt().add_(1e-10)).mul_(unbias)
        return _transform(directions, [basis.mT for basis in self.bases])

    def _refresh_bases(self) -> None:
        """Take the covariances' present eigenvectors, and carry both moments over to them."""
        changes = []
        for covariance, basis in zip(self.covariances, self.bases, strict=True):
            # On matrices this small a CPU is quicker than a GPU.
            new = torch.linalg.eigh(covariance.cpu().double()).eigenvectors.mT.to(basis)
            changes.append(new @ basis.mT)
            basis.copy_(new)
        self.mean.copy_(_transform(self.mean, changes))
        self.variance.copy_(_transform(self.variance, [change.square() for change in changes]))


def _transform(stack: Tensor, matrices: list[Tensor]) -> Tensor:
    """`transform_axes` for each tensor of a stack."""
    for matrix in matrices:
        stack = (stack.flatten(2).mT @ matrix.mT).reshape(len(stack), *stack.shape[2:], -1)
    return stack
