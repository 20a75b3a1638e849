"""What the noise estimator learns."""

import torch
from torch import Tensor
from torch.nn import functional

from riciannet.networks.estimator import Estimate, NoiseEstimator
from riciannet.physics.layout import CELL, cut_into_blocks
from riciannet.physics.spectrum import BANDS
from riciannet.training.recipe import Recipe
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Sample
from riciannet.training.tasks.base import GraphSpec, Task

_SPECTRUM_FLOOR = 0.05  # a band this quiet is empty, however much quieter it is
_DENIED_SHARE = 0.2
_LOW_QUANTILE = 0.1
_SEVERAL = 1.15  # coils: a floor above this is not Rician


class EstimatorTask(Task):
    score_name = "error of σ (%)"
    gradient_limit = 10.0
    misleading = True

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.network = NoiseEstimator(recipe.stages[0].channels, recipe.stages[0].blocks, recipe.bfloat16)
        side = recipe.samples.size // CELL * CELL
        self.shapes = [
            (0.17, (side // 2, side, side)),
            (0.1, (3 * side // 4,) * 3),
            (0.08, (side // 2 - 2,) * 3),
            (0.15, (side // 4 - 4, side + 16, side + 16)),
            (0.07, (side // 4, 3 * side // 4, 3 * side // 4)),
            (0.07, (6, side + 4, side + 4)),
            (0.05, (3, side, side)),
            (0.08, (1, 2 * side, 2 * side)),
            (0.07, (1, 7 * side // 2, 7 * side // 2)),
            (0.08, (1, side - 8, side - 8)),
            (0.05, (1, side // 2 - 2, side // 2 - 2)),
            (0.03, (1, side // 4 + 2, side // 4 + 2)),
        ]

    def start_phase(self, stages: int) -> None:
        """The estimator has no stages."""

    def forward(self, batch: Sample, rng: Rng | None) -> tuple[Tensor, Tensor]:
        sparse = batch.noisy[:, :, ::3, ::3, ::3].flatten(1)
        peak = sparse.abs().quantile(0.99, dim=1).clamp(min=1e-3).view(-1, 1, 1, 1, 1)
        image, valid = cut_into_blocks(batch.noisy / peak, batch.valid, torch)
        # Where the evidence is weak, many coils are taken for one. σ is then that of the same fluctuations.
        denied = rng.tensor(rng.random(len(image)) < _DENIED_SHARE) > 0 if rng else batch.coils < 0
        told = torch.where(denied, batch.coils.clamp(max=1), batch.coils)
        coils, unknown = (number.view(-1, 1, 1, 1, 1) for number in (batch.coils, batch.coils - told))
        sigma = batch.sigma * (1 - unknown / (batch.expected / batch.sigma).square().maximum(2 * coils + 1e-3)).sqrt()
        found = self.network(image, valid.float(), told)

        # Noise matters most in tissue, but the floor of the air must be known too.
        truth = torch.cat([sigma / peak, (0.25 + (batch.signal > batch.sigma)) * batch.valid], 1)
        truth = cut_into_blocks(truth, batch.valid, torch)[0][..., 1::2, 1::2, 1::2]
        sigma, weight = functional.avg_pool3d(truth, CELL // 2).unbind(1)
        weight = weight / weight.sum((1, 2, 3), keepdim=True).clamp(min=1e-3)
        excess = found.log_sigma - sigma.log()
        level_error = (excess.abs() * weight).sum((1, 2, 3))
        above = excess.detach() - found.doubt
        quantile_loss = ((above.relu() - _LOW_QUANTILE * above) * weight).sum((1, 2, 3))

        first_axis = int(batch.noisy.shape[2] < BANDS)  # so few slices say nothing about their correlation
        spectra = torch.stack([found.log_spectrum.exp(), batch.spectrum])[:, :, first_axis:]
        spectrum_error = (spectra + _SPECTRUM_FLOOR).log().diff(dim=0)[0].abs().mean((1, 2))
        several = (batch.coils > _SEVERAL).float()
        coil_error = (found.log_coils - batch.coils.clamp(min=1).log()).abs()
        # The logarithm keeps samples that have no answer from drowning the precision of those that have one.
        loss = (level_error + 0.04).log() + 0.7 * (spectrum_error + 0.05).log() + several * (coil_error + 0.15).log()
        loss += 1.5 * functional.binary_cross_entropy_with_logits(found.evidence, several, reduction="none")
        return (loss + 4 * level_error + 8 * quantile_loss).mean(), 100 * level_error.median()

    def graphs(self) -> dict[str, GraphSpec]:
        encoder, aggregator = self.network.encoder, self.network.aggregator
        volume = torch.ones(1, 1, 16, 24, 32)
        given = {"cells": encoder(volume, volume).detach(), "coils": torch.ones(1)}
        return {
            "encoder": GraphSpec(encoder, {"image": volume, "valid": volume + 0}, ["cells"], (2, 3, 4)),
            "aggregator": GraphSpec(aggregator, given, list(Estimate._fields), (1, 2, 3)),
        }
