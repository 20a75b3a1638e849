"""8-bit arithmetic. Rounding is exported as ONNX's QDQ pairs, between which ONNX Runtime computes in integers."""

from collections.abc import Iterator
from typing import Literal, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from riciannet.networks.planar import flatten_kernel

# Without VNNI, x86 adds two products of bytes in 16 bits. 7-bit weights cannot overflow that: 2 × 255 × 63 < 2**15.
LARGEST_WEIGHT = 63

_RANGE_IN_RMS = 6.0
_CLIPPED_SHARE = 1e-4
_SAMPLE_VALUES = 2**17

Mode = Literal["exact", "measure", "round"]


class Quantiser(nn.Module):
    """Rounds tensors to 256 levels: between `ends`, or else within a limit that it measures in training."""

    limit: Tensor

    def __init__(self, ends: tuple[float, float] | None = None) -> None:
        super().__init__()
        self.mode: Mode = "exact"
        low, high = ends or (-1, 127 / 128)
        self.is_fixed, self.step, self.zero = bool(ends), (high - low) / 255, round(255 * low / (low - high))
        self.register_buffer("limit", torch.tensor(float(self.is_fixed)), persistent=not ends)

    def forward(self, values: Tensor) -> Tensor:
        if self.mode == "round":
            zero = torch.full((), self.zero, dtype=torch.int32, device=values.device)
            return torch.fake_quantize_per_tensor_affine(values, self.limit * self.step, zero, 0, 255)
        if self.mode == "measure" and self.training and not self.is_fixed:
            self._measure(values.detach())
        return values

    def convolve(self, layer: nn.Conv3d, rounded: Tensor, factor: float = 1, offset: float = 0) -> Tensor:
        """`factor` times the layer's result, plus `offset`."""
        weight = layer.weight if factor == 1 else factor * layer.weight
        bias = layer.bias if factor == 1 or layer.bias is None else factor * layer.bias + offset
        return self.convolve_with(weight, bias, rounded, layer.stride[0], cast(tuple[int, ...], layer.padding))

    def convolve_with(
        self,
        weight: Tensor,
        bias: Tensor | None,
        rounded: Tensor,
        stride: int = 1,
        padding: tuple[int, ...] = (0, 0, 0),
    ) -> Tensor:
        convolution = functional.conv3d
        if rounded.ndim == 4:
            convolution, (weight, padding) = functional.conv2d, flatten_kernel(weight, padding)
        if self.mode == "round":
            steps = weight.detach().abs().flatten(1).max(1).values / LARGEST_WEIGHT + 1e-6
            zeros = torch.zeros(len(weight), dtype=torch.int32, device=weight.device)
            weight = torch.fake_quantize_per_channel_affine(weight, steps, zeros, 0, -128, 127)
        return self(convolution(rounded, weight, bias, stride, padding))

    def _measure(self, values: Tensor) -> None:
        cells = values.movedim(1, -1).flatten(0, -2)
        sizes = cells[:: 1 + values.numel() // _SAMPLE_VALUES].float().abs().flatten()
        largest = sizes.topk(1 + int(_CLIPPED_SHARE * len(sizes))).values[-1]
        wanted = largest.maximum(_RANGE_IN_RMS * sizes.square().mean().sqrt()).clamp(min=0.01)
        # It follows the wider batches, since clipping harms more than coarse steps do.
        rate = torch.where(self.limit == 0, 1, torch.where(wanted > self.limit, 0.2, 0.05))
        self.limit.lerp_(torch.where(wanted.isfinite(), wanted, self.limit), rate)


class Quantisers(nn.ModuleList):
    def __iter__(self) -> Iterator[Quantiser]:
        return cast(Iterator[Quantiser], super().__iter__())


def set_mode(network: nn.Module, mode: Mode) -> None:
    """A network can round only once all its limits have been measured."""
    quantisers = [module for module in network.modules() if isinstance(module, Quantiser)]
    if mode == "round" and not all(quantiser.mode == mode or quantiser.limit > 0 for quantiser in quantisers):
        mode = "measure" if network.training else "exact"
    for quantiser in quantisers:
        quantiser.mode = mode
