"""RicianNet as published (Liu, Li, Lv and Liang, ISMRM 2018, abstract 0773): wide residual subnetworks in series."""

import torch
from torch import Tensor, nn

from riciannet.networks.dft_convolution import DftConv2d

_TYPICAL_SNR = 8.0  # brings the input, which is in units of σ, near 1


class _ImageLayer(DftConv2d):
    """A convolution of the image itself, whose brightness can be a hundred times its noise."""

    def reset_parameters(self) -> None:
        """Start nearly blind to brightness, which would drown the noise in every later layer."""
        super().reset_parameters()
        self.weight.data -= 0.9 * self.weight.data.mean((2, 3), keepdim=True)

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):  # bfloat16 would round bright pixels by σ/4
            return super().forward(input)


def _wide_layers(inputs: int, channels: int, count: int, kernel: int, batch_norm: bool) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for number in range(count):
        if number == 0 and inputs == 1:
            layer: DftConv2d = _ImageLayer(1, channels, kernel, bias=not batch_norm)
        else:
            layer = DftConv2d(channels if number else inputs, channels, kernel, bias=not batch_norm)
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        layers += [layer, nn.BatchNorm2d(channels), nn.ReLU()] if batch_norm else [layer, nn.ReLU()]
    return layers


def _silent(layer: nn.Conv2d) -> nn.Conv2d:
    """A last layer that starts at zero makes its subnetwork start as the identity."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class PixelSubnetwork(nn.Module):
    """A residual block on the image itself."""

    def __init__(self, channels: int, layers: int, kernel: int, batch_norm: bool) -> None:
        super().__init__()
        last = _silent(DftConv2d(channels, 1, kernel))
        self.block = nn.Sequential(*_wide_layers(1, channels, layers - 1, kernel, batch_norm), last)

    def forward(self, image: Tensor) -> Tensor:
        return image + self.block(image / _TYPICAL_SNR)


class FeatureSubnetwork(nn.Module):
    """A residual block on feature maps, and a convolution back to the image."""

    def __init__(self, channels: int, layers: int, kernel: int, batch_norm: bool, features: int) -> None:
        super().__init__()
        self.encode = _ImageLayer(1, features, 3)
        wide = _wide_layers(features, channels, layers - 1, kernel, batch_norm)
        self.block = nn.Sequential(*wide, DftConv2d(channels, features, 3))
        self.merge = DftConv2d(features, features, 3)
        self.decode = _silent(DftConv2d(features, 1, kernel))

    def forward(self, image: Tensor) -> Tensor:
        features = self.encode(image / _TYPICAL_SNR)
        # The authors decode the whole image. Decoding a change is as expressive, and keeps the first estimate.
        return image + self.decode(features + self.merge(features + self.block(features)))


class PaperNetwork(nn.Module):
    """From slices (batch, 1, height, width) in units of σ to their signal in the same units."""

    def __init__(self, stages: list[nn.Module]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)

    def forward(self, image: Tensor, stages: int | None = None) -> Tensor:
        for stage in list(self.stages)[:stages]:
            image = stage(image)
        return image
