"""What the noise estimator learns."""

import torch
from torch import Tensor
from torch.nn import functional

from riciannet.networks.estimator import NoiseEstimator
from riciannet.physics.layout import CELL, cut_into_blocks
from riciannet.physics.spectrum import BANDS
from riciannet.training.recipe import Recipe
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Sample
from riciannet.training.tasks.base import GraphSpec, Task

_SPECTRUM_FLOOR = 0.05  # a band this quiet is empty, however much quieter it is


class EstimatorTask(Task):
    score_name = "error of σ (%)"
    gradient_limit = 10.0

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.network = NoiseEstimator(recipe.stages[0].channels, recipe.stages[0].blocks, recipe.bfloat16)
        side = recipe.samples.size // CELL * CELL
        self.shapes = [
            (0.3, (side // 2, side, side)),
            (0.2, (3 * side // 4,) * 3),
            (0.08, (side // 2 - 2,) * 3),
            (0.12, (side // 4, side + 16, side + 16)),
            (0.08, (6, side + 4, side + 4)),
            (0.04, (3, side + 16, side + 16)),
            (0.18, (1, 2 * side, 2 * side)),
        ]

    def start_phase(self, stages: int) -> None:
        """The estimator has no stages."""

    def forward(self, batch: Sample, rng: Rng | None) -> tuple[Tensor, Tensor]:
        sparse = batch.noisy[:, :, ::3, ::5, ::5].flatten(1)
        peak = sparse.quantile(0.99, dim=1).clamp(min=1e-3).view(-1, 1, 1, 1, 1)
        image, valid = cut_into_blocks(batch.noisy / peak, batch.valid, torch)
        log_sigma, log_spectrum, log_coils = self.network(image, valid.float())

        # Noise matters most in tissue, but the floor of the air must be known too.
        truth = torch.cat([batch.sigma / peak, (0.25 + (batch.signal > batch.sigma)) * batch.valid], 1)
        truth = cut_into_blocks(truth, batch.valid, torch)[0][..., 1::2, 1::2, 1::2]
        sigma, weight = functional.avg_pool3d(truth, CELL // 2).unbind(1)
        error = (log_sigma - sigma.log()).abs()
        level_error = (error * weight).sum((1, 2, 3)) / weight.sum((1, 2, 3)).clamp(min=1e-3)

        first_axis = int(batch.noisy.shape[2] < BANDS)  # so few slices say nothing about their correlation
        spectra = torch.stack([log_spectrum.exp(), batch.spectrum])[:, :, first_axis:]
        spectrum_error = (spectra + _SPECTRUM_FLOOR).log().diff(dim=0)[0].abs().mean((1, 2))
        true_coils = batch.coils.log()
        coil_error = torch.where(true_coils > 0.01, (log_coils - true_coils).abs(), functional.relu(log_coils + 0.05))
        # The logarithm keeps samples that have no answer from drowning the precision of those that have one.
        loss = (level_error + 0.04).log() + 0.7 * (spectrum_error + 0.05).log() + 0.5 * (coil_error + 0.15).log()
        return (loss + level_error).mean(), 100 * level_error.median()

    def graphs(self) -> dict[str, GraphSpec]:
        describer, judge = self.network.describer, self.network.judge
        volume = torch.ones(1, 1, 16, 24, 32)
        cells = describer(volume, volume).detach()
        return {
            "describer": GraphSpec(describer, {"image": volume, "valid": volume + 0}, ["cells"], (2, 3, 4)),
            "judge": GraphSpec(judge, {"cells": cells}, ["log_sigma", "log_spectrum", "log_coils"], (1, 2, 3)),
        }
