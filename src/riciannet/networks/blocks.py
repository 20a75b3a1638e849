"""The convolutional trunk of the compact network's stages. Every tensor in it can be rounded to 8 bits."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from riciannet.networks.quantisation import Quantiser, Quantisers


class Block(nn.Module):
    """A gated convolution, across slices and then within them, added to its input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.across = nn.Conv3d(channels, channels, (3, 1, 1), padding=(1, 0, 0), bias=False)
        self.within = nn.Conv3d(channels, channels, (1, 3, 3), padding=(0, 1, 1))
        self.gate = nn.Conv3d(channels, channels, 1)
        self.mix = nn.Conv3d(channels, channels, 1)
        _start_silent(self.mix)
        self.rounded = Quantisers([Quantiser((0, 1)), *(Quantiser() for _ in range(5))])

    def forward(self, features: Tensor) -> Tensor:
        gate, across, within, product, mixed, total = self.rounded
        opening = gate.convolve(self.gate, features, 0.5, 0.5)
        if gate.mode != "round":  # rounding clamps it
            opening = functional.hardtanh(opening, 0, 1)
        filtered = within.convolve(self.within, across.convolve(self.across, features))
        return total(features + mixed.convolve(self.mix, product(filtered * opening)))


class CoarseBlocks(nn.Module):
    """Blocks at half the resolution, which see twice as far at an eighth of the cost."""

    def __init__(self, channels: int, blocks: int) -> None:
        super().__init__()
        self.down = nn.Conv3d(channels, channels, 3, stride=2, padding=1)
        self.blocks = nn.Sequential(*(Block(channels) for _ in range(blocks)))
        self.up = nn.Conv3d(channels, channels, 1)
        _start_silent(self.up)
        self.rounded = Quantisers(Quantiser() for _ in range(3))

    def forward(self, features: Tensor) -> Tensor:
        down, up, total = self.rounded
        context = up.convolve(self.up, self.blocks(down.convolve(self.down, features)))
        # Copying rows of channels is many times quicker than ONNX Runtime's Resize.
        context = up(context.permute(0, 2, 3, 4, 1))
        for axis in (3, 2, 1):
            context = up(context.index_select(axis, torch.arange(features.shape[axis + 1], device=context.device) // 2))
        return total(features + up(context.permute(0, 4, 1, 2, 3)))


def _start_silent(layer: nn.Module) -> None:
    """A part that adds nothing until it is trained can join a trained network."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
