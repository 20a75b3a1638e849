"""The noise estimator: level as a map, correlation and floor, from the image alone.

`Encoder` sums up each cell of 8×8×8 voxels on its own, so it runs in tiles. `Aggregator` then weighs all cells.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from riciannet.networks.compact import COEFFICIENTS, block_dct
from riciannet.physics.layout import CELL
from riciannet.physics.spectrum import BANDS

_QUIETEST = 1e-4  # as a share of the image's peak: less detail than this is none
_HEADS = 4


class Estimate(NamedTuple):
    log_sigma: Tensor  # (batch, d, h, w): the median of what each cell may have
    doubt: Tensor  # how far below that its lowest tenth begins
    log_spectrum: Tensor  # (batch, 3, 4)
    log_coils: Tensor  # (batch): if the floor is higher than Rician
    evidence: Tensor  # the log of the odds that it is


def _to_blocks(volume: Tensor) -> Tensor:
    """(batch, 1, 8d, 8h, 8w) to (batch, d, h, w, 8 blocks, 64 voxels)."""
    batch, _, depth, height, width = volume.shape
    cells = depth // CELL, height // CELL, width // CELL
    split = volume.reshape(batch, cells[0], 2, BANDS, cells[1], 2, BANDS, cells[2], 2, BANDS)
    return split.permute(0, 1, 4, 7, 2, 5, 8, 3, 6, 9).reshape(batch, *cells, 8, COEFFICIENTS)


def _block_contrasts() -> Tensor:
    """The 7 differences between a cell's 8 block means, scaled so that white noise keeps its level."""
    pair = torch.tensor([[1.0, 1], [1, -1]])
    return pair.kron(pair).kron(pair)[:, 1:] * 8**0.5


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def _silent(inputs: int, outputs: int) -> nn.Module:
    """A layer that adds nothing until it is trained, so that weights which lack it still hold."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


class Encoder(nn.Module):
    basis: Tensor
    contrasts: Tensor

    def __init__(self, channels: int, bfloat16: bool) -> None:
        super().__init__()
        self.autocast = bfloat16
        self.register_buffer("basis", block_dct().flatten(1).T.contiguous(), persistent=False)
        self.signs = nn.Linear(COEFFICIENTS, channels // 2, bias=False)
        self.sizes = nn.Linear(COEFFICIENTS, channels)
        self.extras = nn.Linear(3, channels, bias=False)
        self.shapes = nn.Linear(channels // 2, channels, bias=False)
        self.block = nn.Sequential(nn.SiLU(), _perceptron(channels, channels, channels))
        self.weigh = nn.Linear(channels, 1)
        self.cell = _perceptron(channels, channels, channels)
        self.moments = _silent(3, channels)
        self.register_buffer("contrasts", _block_contrasts(), persistent=False)
        self.coarse = _silent(7, channels)

    def forward(self, image: Tensor, valid: Tensor) -> Tensor:
        """Each cell's features, then the log of its amount of detail, then the share of its blocks that hold data.

        `image` peaks near 1. It and `valid` are (batch, 1, depth, height, width), in whole cells.
        """
        blocks = _to_blocks(image)
        mean = blocks.mean(-1, keepdim=True)
        centred = blocks - mean
        coefficients = centred @ self.basis
        detail = coefficients.abs().mean(-1, keepdim=True) + _QUIETEST
        coefficients = coefficients / detail
        coverage = _to_blocks(valid).mean(-1, keepdim=True)
        used = (coverage > 0.3).float()

        log_detail = detail.log()
        count = used.sum(-2)
        cell_detail = (log_detail * used).sum(-2) / count.clamp(min=1)
        snr = (mean.abs() / detail + 0.1).log()
        extras = torch.cat([(log_detail - cell_detail[..., None]).clamp(-4, 4), snr - 2, coverage - 1], -1)
        # Noise is symmetric in tissue and skewed by a known amount on a floor. Texture is neither.
        squares = centred * centred
        variance = squares.mean(-1, keepdim=True) + _QUIETEST**2
        skew = (squares * centred).mean(-1, keepdim=True) / (variance * variance.sqrt())
        kurtosis = (squares * squares).mean(-1, keepdim=True) / (variance * variance)
        moments = torch.cat(
            [2 * skew.clamp(-2, 2), 3 * (kurtosis + 0.1).log() - 3, (mean / variance.sqrt()).clamp(-1, 3) - 2], -1
        )
        # Smooth noise has no more power between blocks than within them. Anatomy has.
        coarse = (mean[..., 0] @ self.contrasts).abs() / cell_detail.exp()

        with torch.autocast(image.device.type, torch.bfloat16, self.autocast):
            features = self.sizes((coefficients.abs() + 0.1).log()) + self.extras(3 * extras) + self.moments(moments)
            features = self.block(features + self.shapes(self.signs(coefficients).abs()))
            weight = used.to(features.dtype) * torch.sigmoid(self.weigh(features))
            pooled = (features * weight).sum(-2) / (weight.sum(-2) + 0.01)
            pooled = pooled + self.coarse((coarse.clamp(max=100) + 0.5).log() - 1)
            described = pooled + self.cell(pooled)
        return torch.cat([described.float(), cell_detail, count / 8], -1)


class _Context(nn.Module):
    """Tell each cell about its neighbours and about the whole image."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(channels, channels // 2)
        self.nearby = nn.Conv3d(channels // 2, channels // 2, 3, padding=1)
        self.update = _perceptron(channels + channels // 2, channels, channels)
        self.attend = nn.Linear(channels, _HEADS)
        self.overall = _perceptron(_HEADS * channels, 2 * channels, channels)

    def forward(self, features: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
        narrow = functional.silu(self.narrow(features)) * share
        nearby = self.nearby(narrow.permute(0, 4, 1, 2, 3)).permute(0, 2, 3, 4, 1)
        features = features + self.update(torch.cat([features, nearby], -1))
        attention = _confidence(self.attend(features).float(), share).flatten(1, 3)
        attention = attention / attention.sum(1, keepdim=True)
        summary = self.overall((attention.transpose(1, 2) @ features.flatten(1, 3)).flatten(1))
        return features + summary[:, None, None, None], summary


def _confidence(logits: Tensor, share: Tensor) -> Tensor:
    return torch.exp(5 * torch.tanh(logits / 3)) * share + 1e-12


def _weighted_mean(values: Tensor, weight: Tensor, width: float, reach: int) -> Tensor:
    """Under a Gaussian window. All three are (batch, depth, height, width, 1)."""
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1, dtype=np.float32) / width) ** 2)
    sums = torch.cat([weight * values, weight])[:, None, ..., 0]
    for shape in ((-1, 1, 1), (1, -1, 1), (1, 1, -1)):
        kernel = torch.tensor(taps.reshape(1, 1, *shape), device=values.device)
        sums = functional.conv3d(sums, kernel, padding=[reach * (size < 0) for size in shape])
    total, count = sums[:, 0, ..., None].chunk(2)
    return total / count


class Aggregator(nn.Module):
    def __init__(self, channels: int, blocks: int, bfloat16: bool) -> None:
        super().__init__()
        self.autocast = bfloat16
        self.detail = nn.Linear(1, channels)
        self.contexts = nn.ModuleList(_Context(channels) for _ in range(blocks))
        self.level = _perceptron(channels, channels, 4)
        self.kind = _perceptron(blocks * channels, 2 * channels, 3 * BANDS + 1)
        self.told = _silent(3, channels)
        self.doubt = _perceptron(channels, channels, 1)
        self.evidence = _perceptron(blocks * channels, channels, 1)

    def forward(self, cells: Tensor, coils: Tensor) -> Estimate:
        """σ is that which holds if there are so many `coils` (batch), or none for a real-valued image."""
        features, detail, share = cells[..., :-2], cells[..., -2:-1], cells[..., -1:]
        typical = (detail * share).sum((1, 2, 3), keepdim=True) / (share.sum((1, 2, 3), keepdim=True) + 1e-6)
        features = features + self.detail((detail - typical).clamp(-5, 5))
        summaries = []
        for context in self.contexts:
            with torch.autocast(cells.device.type, torch.bfloat16, self.autocast):
                features, summary = context(features, share)
            summaries.append(summary.float())

        # Each cell votes for a level. Votes are averaged near by and farther out, and the cell picks a blend.
        several = coils.clamp(min=1).log()
        told = torch.stack([(coils < 0.5).float(), several / 2, several.clamp(max=0.5) * 2], -1)
        features = features + self.told(3 * told)[:, None, None, None]
        offset, near, far, blend = self.level(features).split(1, -1)
        near = _weighted_mean(detail + offset, _confidence(near, share), 0.7, 1)
        far = _weighted_mean(detail + offset, _confidence(far, share), 1.8, 9)
        log_sigma = far + torch.sigmoid(blend) * (near - far)
        doubt = _weighted_mean(functional.softplus(2 * self.doubt(features) - 2), share + 1e-9, 1.0, 2)

        summary = torch.cat(summaries, -1)
        kind = self.kind(summary)
        log_spectrum = (BANDS * kind[:, 1:].reshape(-1, 3, BANDS).softmax(-1) + 1e-6).log()
        return Estimate(log_sigma[..., 0], doubt[..., 0], log_spectrum, kind[:, 0], 2 * self.evidence(summary)[:, 0])


class NoiseEstimator(nn.Module):
    def __init__(self, channels: int, blocks: int, bfloat16: bool = False) -> None:
        super().__init__()
        self.encoder = Encoder(channels, bfloat16)
        self.aggregator = Aggregator(channels, blocks, bfloat16)

    def forward(self, image: Tensor, valid: Tensor, coils: Tensor) -> Estimate:
        return self.aggregator(self.encoder(image, valid), coils)
