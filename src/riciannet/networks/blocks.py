"""The convolutional trunk of the compact network's stages. Every tensor in it can be rounded to 8 bits."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from riciannet.networks.planar import regroup
from riciannet.networks.quantisation import Quantiser, Quantisers


class Block(nn.Module):
    """A gated convolution, across slices and then within them, added to its input.

    `rank` channels lie between the two.
    """

    def __init__(self, channels: int, rank: int) -> None:
        super().__init__()
        self.across = nn.Conv3d(channels, rank, (3, 1, 1), padding=(1, 0, 0), bias=False)
        self.within = nn.Conv3d(rank, channels, (1, 3, 3), padding=(0, 1, 1))
        self.gate = nn.Conv3d(channels, channels, 1)
        self.mix = nn.Conv3d(channels, channels, 1)
        _start_silent(self.mix)
        self.rounded = Quantisers([Quantiser((0, 1)), *(Quantiser() for _ in range(5))])

    def forward(self, features: Tensor, grid: Sequence[int]) -> Tensor:
        """`grid` is the shape of the cells."""
        depth, height, width = grid
        channels, rank = self.across.in_channels, self.across.out_channels
        gate, across, within, product, mixed, total = self.rounded
        opening = gate.convolve(self.gate, features, 0.5, 0.5)
        if gate.mode != "round":  # rounding clamps it
            opening = functional.hardtanh(opening, 0, 1)
        filtered = across.convolve(self.across, regroup(features, (depth, height * width), channels))
        filtered = within.convolve(self.within, across(regroup(filtered, (height, width), rank)))
        filtered = within(regroup(filtered, grid, channels))
        return total(features + mixed.convolve(self.mix, product(filtered * opening)))


class CoarseBlocks(nn.Module):
    """Blocks at half the resolution, which see twice as far at an eighth of the cost."""

    def __init__(self, channels: int, rank: int, blocks: int) -> None:
        super().__init__()
        self.down = nn.Conv3d(channels, channels, 3, stride=2, padding=1)
        self.blocks = nn.ModuleList(Block(channels, rank) for _ in range(blocks))
        self.up = nn.Conv3d(channels, channels, 1)
        _start_silent(self.up)
        self.rounded = Quantisers(Quantiser() for _ in range(3))

    def forward(self, features: Tensor, grid: Sequence[int]) -> Tensor:
        down, up, total = self.rounded
        context = down.convolve(self.down, features)
        for block in self.blocks:
            context = block(context, [(size + 1) // 2 for size in grid])
        context = up.convolve(self.up, context)
        # Copying rows of channels is many times quicker than ONNX Runtime's Resize.
        context = up(context.permute(0, 2, 3, 4, 1))
        for axis in (3, 2, 1):
            context = up(context.index_select(axis, torch.arange(grid[axis - 1], device=context.device) // 2))
        return total(features + up(context.permute(0, 4, 1, 2, 3)))


def _start_silent(layer: nn.Module) -> None:
    """A part that adds nothing until it is trained can join a trained network."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
