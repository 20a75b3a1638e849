"""The compact network's last stage: it draws on distant voxels of the same tissue.

Convolutions cannot pick out the voxels that share a grey level. As in PRI-NLM (Manjón et al. 2012), the estimate so far
picks them, and their noisy values are averaged. A small network then decides how far to trust each average.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from riciannet.networks.cells import to_voxels
from riciannet.physics.noise import LARGEST_NOISE

_TOLERANCES = 0.25, 0.9  # in σ: how far the estimates of alike voxels may differ
_CONTEXT = 4  # channels that each voxel gets from the previous stage


class NonLocalStage(nn.Module):
    """It reaches 2**rounds − 1 voxels along each axis. `earlier` is the previous stage's width."""

    def __init__(self, channels: int, rounds: int, earlier: int, bfloat16: bool) -> None:
        super().__init__()
        self.rounds, self.autocast = rounds, bfloat16
        changes = 1 + 2 * len(_TOLERANCES)
        inputs = changes + len(_TOLERANCES) + _CONTEXT
        self.context = nn.Conv3d(earlier, 8 * _CONTEXT, 1)
        self.hidden = nn.Conv1d(inputs, channels, 1)
        self.gate = nn.Conv1d(inputs, channels, 1)
        self.trust = nn.Conv1d(channels, changes, 1)
        for parameter in self.trust.parameters():
            nn.init.zeros_(parameter)  # the untrained stage changes nothing

    def forward(self, image: Tensor, estimate: Tensor, earlier: Tensor, missing: Tensor, sigma: Tensor) -> Tensor:
        working = torch.bfloat16 if self.autocast else torch.float32
        guide = estimate.detach()
        removed = (image - guide) / sigma
        values = torch.cat([torch.ones_like(guide), removed, guide], 1) * (1 - 0.999 * missing.to(guide.dtype))
        offered, counts = [functional.hardtanh(removed, -LARGEST_NOISE, LARGEST_NOISE) / 2], []
        for sums in sum_alike(values, guide, sigma, self.rounds):
            count = sums[:, :1]
            means = torch.cat([sums[:, 1:2] / count, (sums[:, 2:] / count - guide) / sigma], 1)
            offered.append(functional.hardtanh(4 * means, -LARGEST_NOISE, LARGEST_NOISE))
            counts.append(count.log() / 3 - 1)
        changes = torch.cat(offered, 1).flatten(2).to(working)

        with torch.autocast(image.device.type, torch.bfloat16, self.autocast):
            context = to_voxels(functional.conv3d(earlier, self.context.weight / 4, self.context.bias))
            seen = torch.cat([changes, torch.cat(counts, 1).flatten(2).to(working), context.flatten(2)], 1)
            trust = self.trust(self.hidden(seen) * self.gate(seen).relu())
        return estimate + sigma * 0.2 * (trust * changes).sum(1).reshape(estimate.shape)


def sum_alike(values: Tensor, guide: Tensor, sigma: Tensor, rounds: int) -> list[Tensor]:
    """For each tolerance, the sums of `values` over the voxels whose `guide` is like each voxel's own.

    Each round hands the sums on along each axis, twice as far as the last did: 18 neighbours stand for 15³.
    """
    results = [values] * len(_TOLERANCES)
    for step in (2**number for number in range(rounds)):
        for axis in (2, 3, 4):
            before = (slice(None),) * axis
            low, high = (*before, slice(None, -step)), (*before, slice(step, None))
            rim = (0, 0) * (4 - axis)
            distance = ((functional.pad(guide, (*rim, step, 0))[low] - guide) / sigma).square()
            for number, (tolerance, sums) in enumerate(zip(_TOLERANCES, results, strict=True)):
                weight = torch.exp(functional.hardtanh(distance * (-1 / tolerance**2), -30, 0))
                forwards = functional.pad(sums, (*rim, step, 0))[low] * weight
                backwards = functional.pad(sums * weight, (*rim, 0, step))[high]
                results[number] = sums + forwards + backwards
    return results
