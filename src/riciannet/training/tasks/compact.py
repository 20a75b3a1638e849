"""What the compact network learns."""

import torch
from torch import Tensor

from riciannet.networks.compact import CompactNetwork
from riciannet.physics.layout import pad_to_even
from riciannet.runtime.model_file import Tiling
from riciannet.training.recipe import Recipe
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Sample
from riciannet.training.tasks.base import DECIBELS, GraphSpec, Task

_EARLY_STAGE_WEIGHT = 0.2
_KEEP_BIAS_SHARE = 0.15
_NEGLIGIBLE_ERROR = 0.005  # in σ²: keeps the flattest patches from ruling the logarithm


class CompactTask(Task):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        sizes = [(stage.channels, stage.blocks) for stage in recipe.stages]
        non_local = sizes.pop() if recipe.stages[-1].non_local else None
        self.network = CompactNetwork(sizes, recipe.bfloat16, non_local)
        side = recipe.samples.size // 8 * 8
        self.shapes = [
            (0.50, (side,) * 3),
            (0.08, (side - 1,) * 3),
            (0.14, (side // 2 - 2, 3 * side // 2, 3 * side // 2)),
            (0.08, (side // 4, 2 * side, 2 * side)),
            (0.04, (3, 2 * side + 15, 2 * side + 15)),
            (0.16, (1, 3 * side, 3 * side)),
        ]

    def forward(self, batch: Sample, rng: Rng | None) -> tuple[Tensor, Tensor]:
        """The loss and the score. With `rng`, the network is told the noise as an estimator might find it."""
        told = _misjudge(batch, rng) if rng else batch
        count = len(batch.noisy)
        keep_bias = rng.tensor(rng.random(count) < _KEEP_BIAS_SHARE) if rng else torch.zeros_like(batch.coils)
        image, sigma = pad_to_even(batch.noisy, torch), pad_to_even(told.sigma, torch)
        missing = ~pad_to_even(batch.valid, torch, repeat=False)
        results = self.network(
            image, missing, sigma, told.spectrum, told.coils, batch.thickness, keep_bias, self.active_stages
        )

        target = torch.where(keep_bias.view(-1, 1, 1, 1, 1) > 0, batch.expected, batch.signal)
        weight = batch.valid / (batch.sigma.square() * batch.valid.sum((1, 2, 3, 4), keepdim=True))

        def log_error(result: Tensor) -> Tensor:
            error = (result[tuple(map(slice, target.shape))] - target).square()
            return ((error * weight).sum((1, 2, 3, 4)) + _NEGLIGIBLE_ERROR).log().mean()

        *early, last = map(log_error, results)
        return last + _EARLY_STAGE_WEIGHT * sum(early), DECIBELS * (log_error(batch.noisy) - last.detach())

    def graphs(self) -> dict[str, GraphSpec]:
        volume = torch.ones(1, 1, 8, 10, 12)
        inputs = {"image": volume, "missing": volume < 0, "sigma": volume + 0, "spectrum": torch.ones(1, 3, 4)}
        inputs |= {name: torch.ones(1) for name in ("coils", "thickness", "keep_bias")}
        return {
            "fast": GraphSpec(
                lambda *given: self.network(*given, 1)[-1], inputs, ["result"], (2, 3, 4), Tiling(8, 380_000)
            ),
            "default": GraphSpec(
                lambda *given: self.network(*given)[-1], inputs, ["result"], (2, 3, 4), Tiling(12, 380_000)
            ),
        }


def _misjudge(batch: Sample, rng: Rng) -> Sample:
    count = len(batch.noisy)
    spread = rng.tensor(rng.choice([0.01, 0.03, 0.09], count, p=[0.45, 0.4, 0.15]))
    errors = [rng.field(batch.sigma.shape[2:], 20) * 0.7 + rng.normal() for _ in range(count)]
    sigma = batch.sigma * torch.exp(spread.view(-1, 1, 1, 1, 1) * torch.stack(errors)[:, None])
    spectrum = batch.spectrum * torch.exp(2.5 * spread.view(-1, 1, 1) * rng.white(batch.spectrum.shape))
    coils = batch.coils * torch.exp(2 * spread * rng.white([count]) * (batch.coils > 1))
    return batch._replace(sigma=sigma, spectrum=spectrum / spectrum.mean(-1, keepdim=True), coils=coils.clamp(min=1))
