"""The compact network: learned shrinkage of overlapping 4×4×4 DCT blocks, in stages.

Stage 1 removes noise from the image. Stage 2 corrects that estimate on a grid shifted by one voxel. Both predict only
a change, in units of σ, which makes the result independent of the image's units and leaves strong edges as they are.
A non-local stage may follow.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from riciannet.networks.blocks import Block, CoarseBlocks
from riciannet.networks.cells import to_cells, to_voxels
from riciannet.networks.non_local import NonLocalStage
from riciannet.networks.planar import regroup
from riciannet.networks.quantisation import Quantiser
from riciannet.physics.noise import LARGEST_NOISE, separable
from riciannet.physics.spectrum import BANDS, cosine_basis

COEFFICIENTS = BANDS**3
_CONDITIONS = 3 * BANDS + 3
_LARGEST_SEEN = 4000.0  # in σ: training has no larger coefficients


def block_dct(window: tuple[float, ...] = (1, 1, 1, 1)) -> Tensor:
    """The windowed basis functions of the 3-D DCT, shaped (64, 4, 4, 4)."""
    basis = cosine_basis(BANDS) * window
    cube = separable([basis] * 3).transpose(0, 2, 4, 1, 3, 5)
    return torch.tensor(cube.reshape(COEFFICIENTS, BANDS, BANDS, BANDS), dtype=torch.float32)


def _cell_kernels(kernels: Tensor) -> Tensor:
    """4×4×4 kernels at stride 2 as 2×2×2 kernels on cells."""
    return to_cells(kernels[:, None]).contiguous()


class Size(NamedTuple):
    """Of a stage."""

    channels: int
    blocks: int
    coarse_blocks: int = 0
    rank: int = 0  # of its blocks; 0 for as many as channels


class Conditioning(NamedTuple):
    """What a stage is told."""

    missing: Tensor  # (batch, 1, d, h, w)
    cell_sigma: Tensor  # (batch, 1, d/2, h/2, w/2)
    band_sigma: Tensor  # (batch, 64): of each coefficient, relative to σ
    conditions: Tensor  # (batch, 15)


class ShrinkageStage(nn.Module):
    """One pass over blocks that reach `margin` voxels past the image. `earlier` is the previous stage's width."""

    def __init__(self, size: Size, margin: int, earlier: int, bfloat16: bool) -> None:
        super().__init__()
        channels, rank = size.channels, size.rank or size.channels
        self.margin, self.channels, self.autocast = margin, channels, bfloat16
        self.analysis = nn.Parameter(_cell_kernels(block_dct()))
        self.synthesis = nn.Parameter(_cell_kernels(4 * block_dct((0.25, 0.75, 0.75, 0.25))))
        self.from_conditions = nn.Sequential(
            nn.Linear(_CONDITIONS, 64), nn.SiLU(), nn.Linear(64, channels + COEFFICIENTS)
        )
        self.from_values = nn.Conv3d(COEFFICIENTS, channels, 1)
        self.from_sizes = nn.Conv3d(COEFFICIENTS, channels, 1, bias=False)
        self.from_missing = nn.Conv3d(8, channels, 2, bias=False)
        if earlier:
            self.from_removed = nn.Conv3d(COEFFICIENTS, channels, 1, bias=False)
            self.from_earlier = nn.Conv3d(earlier, channels, 2, padding=margin - 1, bias=False)
        self.blocks = nn.ModuleList(Block(channels, rank) for _ in range(size.blocks))
        self.coarse = CoarseBlocks(channels, rank, size.coarse_blocks) if size.coarse_blocks else None
        self.gain = nn.Conv3d(channels, COEFFICIENTS, 1, bias=False)
        self.offset = nn.Conv3d(channels, COEFFICIENTS, 1)
        self.slope = nn.Parameter(torch.ones(COEFFICIENTS))
        self.rounded_inputs, self.rounded_missing = Quantiser((-LARGEST_NOISE, 10)), Quantiser((0, 1))
        self.rounded_sum, self.rounded_gain, self.rounded_offset = Quantiser(), Quantiser(), Quantiser()
        # The untrained stage is then a plain soft threshold.
        for layer in (self.gain, self.offset, self.from_conditions[-1]):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def forward(
        self, image: Tensor, estimate: Tensor, earlier: Tensor | None, noise: Conditioning
    ) -> tuple[Tensor, Tensor]:
        """A better estimate, and the features that it came from."""
        margin = self.margin
        working = torch.bfloat16 if self.autocast else torch.float32
        cell_sigma = functional.pad(noise.cell_sigma, (0, margin - 1) * 3, "replicate")
        scale, kernel_scale = _share_out(cell_sigma, noise.band_sigma)
        # Only the first kernel may see brightness, which can be thousands of σ.
        detail = self.analysis[1:] - self.analysis[1:].mean((1, 2, 3, 4), keepdim=True)
        analysis = torch.cat([self.analysis[:1], detail]) / kernel_scale

        def analyse(volume: Tensor) -> Tensor:
            cells = to_cells(functional.pad(volume, (margin,) * 6, "replicate"))
            return (functional.conv3d(cells, analysis) / scale).to(working)

        coefficients, removed = analyse(estimate), None
        if self.rounded_inputs.mode != "round":  # rounding clamps their sizes
            coefficients = functional.hardtanh(coefficients, -_LARGEST_SEEN, _LARGEST_SEEN)
        if earlier is not None:
            removed = functional.hardtanh(analyse(image - estimate), -2 * LARGEST_NOISE, 2 * LARGEST_NOISE)
        biases = self.from_conditions(noise.conditions).to(working)[..., None, None, None]
        slope = self.slope.to(working)[:, None, None, None]
        missing = to_cells(functional.pad(noise.missing.to(working), (margin,) * 6, value=1.0))

        with torch.autocast(image.device.type, torch.bfloat16, self.autocast):
            values = functional.hardtanh(coefficients, -LARGEST_NOISE, LARGEST_NOISE)
            sizes = torch.log(1 + coefficients * coefficients)
            features = self._describe([values, sizes], removed, missing, biases[:, : self.channels], earlier)
            logits = self.rounded_gain.convolve(self.gain, features, 3)
            offset = self.rounded_offset.convolve(self.offset, features)
            bias = 3 * biases[:, self.channels :]
            if removed is None:  # take away the small coefficients
                change = offset - values * torch.sigmoid(logits + (bias + 3.5) - 2 * slope * sizes)
            else:  # give back what was taken from the large ones
                gain = torch.sigmoid(logits + (bias - 3) + 0.7 * slope * sizes) - 0.1
                change = offset + removed * gain
            synthesis = self.synthesis * kernel_scale / 4
            voxels = to_voxels(functional.conv_transpose3d(change * scale.to(working), synthesis))
        return estimate + voxels[..., margin:-margin, margin:-margin, margin:-margin], features

    def _describe(
        self, inputs: list[Tensor], removed: Tensor | None, missing: Tensor, bias: Tensor, earlier: Tensor | None
    ) -> Tensor:
        given, summed = self.rounded_inputs, self.rounded_sum
        weights = [self.from_values.weight / 2, self.from_sizes.weight / 2]
        grid = [size - 1 for size in missing.shape[2:]]
        terms = [summed(bias), self._describe_missing(missing, grid)]
        if removed is not None and earlier is not None:
            inputs, weights = [*inputs, removed], [*weights, self.from_removed.weight]
            terms.append(summed.convolve(self.from_earlier, earlier))
        joined = given(torch.cat([given(part) for part in inputs], 1))
        features = summed.convolve_with(torch.cat(weights, 1), self.from_values.bias, joined)
        for term in terms:
            features = summed(features + term)
        for number, block in enumerate(self.blocks):
            if self.coarse and number == len(self.blocks) // 3:
                features = self.coarse(features, grid)
            features = block(features, grid)
        return features

    def _describe_missing(self, missing: Tensor, grid: Sequence[int]) -> Tensor:
        # With pairs of slices as channels, the kernel lies within a slice.
        pairs = regroup(torch.cat([missing[:, :, :-1], missing[:, :, 1:]], 1), missing.shape[3:], 16)
        kernel = torch.cat(self.from_missing.weight.split(1, 2), 1)
        described = self.rounded_sum.convolve_with(kernel, None, self.rounded_missing(pairs))
        return self.rounded_sum(regroup(described, grid, self.channels))


class CompactNetwork(nn.Module):
    def __init__(self, sizes: Sequence[Size], bfloat16: bool = False, non_local: Size | None = None) -> None:
        """The blocks of a `non_local` last stage are its rounds."""
        super().__init__()
        self.stages = nn.ModuleList(
            ShrinkageStage(size, 2 - number % 2, sizes[number - 1].channels if number else 0, bfloat16)
            for number, size in enumerate(sizes)
        )
        if non_local:
            self.stages.append(NonLocalStage(non_local.channels, non_local.blocks, sizes[-1].channels, bfloat16))

    def forward(
        self,
        image: Tensor,
        missing: Tensor,
        sigma: Tensor,
        spectrum: Tensor,
        coils: Tensor,
        thickness: Tensor,
        keep_bias: Tensor,
        signed: Tensor | float = 0.0,
        stages: int | None = None,
    ) -> list[Tensor]:
        """The results of the first `stages`. Volumes are (batch, 1, d, h, w) in even sizes; the rest is per sample.

        A `signed` image has Gaussian noise, and is given one coil and `keep_bias`.
        """
        numbers = torch.stack([coils.log() - signed, thickness.log(), keep_bias], 1)
        spectrum = spectrum.clamp(min=0.03)
        band_variance = spectrum[:, 0, :, None, None] * spectrum[:, 1, None, :, None] * spectrum[:, 2, None, None, :]
        noise = Conditioning(
            missing,
            sigma[..., ::2, ::2, ::2],
            band_variance.flatten(1).sqrt().clamp(min=0.2),
            torch.cat([spectrum.log().flatten(1), numbers], 1),
        )
        floor, keep_bias = (2 * coils - 1).view(-1, 1, 1, 1, 1), keep_bias.view(-1, 1, 1, 1, 1)
        results, estimate, features = [], image, None
        for stage in list(self.stages)[:stages]:
            if isinstance(stage, NonLocalStage):
                estimate = stage(image, estimate, features, missing, sigma)
            else:
                estimate, features = stage(image, estimate, features, noise)
            snr = image / sigma + functional.hardtanh((estimate - image) / sigma, -LARGEST_NOISE, LARGEST_NOISE)
            results.append(sigma * (keep_bias * snr + (1 - keep_bias) * _remove_floor(snr, floor)))
        return results


def _share_out(cell_sigma: Tensor, band_sigma: Tensor) -> tuple[Tensor, Tensor | float]:
    """The σ of the coefficients as two factors, for them and for their kernels. A batch shares its kernels."""
    if len(band_sigma) == 1:
        return cell_sigma, band_sigma.view(-1, 1, 1, 1, 1)
    return (cell_sigma[:, 0, ..., None] * band_sigma[:, None, None, None]).permute(0, 4, 1, 2, 3), 1.0


def _remove_floor(snr: Tensor, floor: Tensor) -> Tensor:
    """sqrt(snr² − floor), which is exact in bright tissue, with a finite slope through zero."""
    power = snr * snr.abs() - floor
    return power / (power * power + floor).sqrt().sqrt()
