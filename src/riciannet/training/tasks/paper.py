"""What the paper's network learns."""

import torch
from torch import Tensor, nn

from riciannet.networks.paper import FeatureSubnetwork, PaperNetwork, PixelSubnetwork
from riciannet.runtime.model_file import Tiling
from riciannet.training.images import TrainingImage
from riciannet.training.recipe import Recipe, Samples, Stage
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Sample
from riciannet.training.synthesis.slices import SliceBatches
from riciannet.training.tasks.base import DECIBELS, GraphSpec, Task


class PaperTask(Task):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.network = PaperNetwork([_subnetwork(stage) for stage in recipe.stages])
        self.autocast = recipe.bfloat16

    def batches(
        self, images: list[TrainingImage], settings: Samples, seed: tuple[int, int], device: str
    ) -> SliceBatches:
        return SliceBatches(images, settings, seed, device)

    def start_step(self, step: int, frozen: bool) -> None:
        # The statistics of a small batch vary with its brightness and noise levels, which the weights cannot follow.
        self.network.train(not frozen)

    def forward(self, batch: Sample, rng: Rng | None) -> tuple[Tensor, Tensor]:
        noisy, signal = batch.noisy / batch.sigma, batch.signal / batch.sigma
        with torch.autocast(noisy.device.type, torch.bfloat16, self.autocast):
            result = self.network(noisy, self.active_stages)
        # In units of σ, faint noise means large inputs and errors, whose gradients would drown the others.
        weight = batch.sigma / batch.sigma.mean()
        loss, of_noisy = ((weight * (image - signal).square()).mean() for image in (result, noisy))
        return loss, DECIBELS * (of_noisy / loss.detach()).log()

    def graphs(self) -> dict[str, GraphSpec]:
        return {
            "default": GraphSpec(
                self.network, {"image": torch.ones(1, 1, 12, 14)}, ["result"], (2, 3), Tiling(32, 2**16, 2)
            )
        }


def _subnetwork(stage: Stage) -> nn.Module:
    sizes = stage.channels, stage.blocks, stage.kernel, stage.batch_norm
    return FeatureSubnetwork(*sizes, stage.features) if stage.features else PixelSubnetwork(*sizes)
