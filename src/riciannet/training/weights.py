"""Putting stored weights into a network that may have gained parts since."""

import torch
from torch import Tensor, nn

from riciannet.networks.compact import COEFFICIENTS
from riciannet.runtime.model_file import current_name


def load_weights(network: nn.Module, stored: dict[str, Tensor]) -> None:
    """Parts that they lack keep their initial values, with which they add nothing."""
    network.load_state_dict(network.state_dict() | {current_name(name): tensor for name, tensor in stored.items()})


def grow_weights(stored: dict[str, Tensor], fresh: dict[str, Tensor]) -> dict[str, Tensor]:
    """The `fresh` weights of a network that is at least as large, changed to compute what the `stored` ones do."""
    grown = {name: tensor.clone() for name, tensor in fresh.items()}
    for name in grown.keys() & stored.keys():
        old, new = stored[name].to(grown[name].dtype), grown[name]
        if old.shape == new.shape:
            new.copy_(old)
            continue
        rows = torch.arange(len(old))
        if ".from_conditions." in name:  # its outputs for the coefficients follow those for the channels
            rows[-COEFFICIENTS:] += len(new) - len(old)
        new[rows] = 0  # old outputs ignore the new channels
        (new[:, : old.shape[1]] if old.ndim > 1 else new)[rows] = old
    return grown
