"""What the training loop and the export need of a network."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor, nn

from riciannet.runtime.model_file import Tiling
from riciannet.training.images import TrainingImage
from riciannet.training.recipe import Samples
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Sample
from riciannet.training.synthesis.artefacts import list_artefacts
from riciannet.training.synthesis.batches import Batches, Shapes

DECIBELS = 4.343  # in one unit of the natural logarithm of a power


class BatchSource(Protocol):
    def at(self, step: int, size: int) -> Sample: ...


Sampler = Callable[[list[Any], Samples, tuple[int, int], str], BatchSource]  # as `Task.batches`


@dataclass(frozen=True)
class GraphSpec:
    compute: Callable[..., Any]
    inputs: dict[str, Tensor]  # examples
    outputs: list[str]
    free_axes: tuple[int, ...]  # along which the images among the inputs take any size
    tiling: Tiling | None = None  # if it denoises


class Task(nn.Module, ABC):
    score_name = "gain (dB)"
    gradient_limit = 2.0
    misleading = False  # see `list_artefacts`
    is_replayable = False  # whether `forward` takes only tensors, and launches the same kernels at each step
    network: Any
    shapes: Shapes

    def batches(
        self, images: list[TrainingImage], settings: Samples, seed: tuple[int, int], device: str
    ) -> BatchSource:
        return Batches(
            images, settings, self.shapes, list_artefacts(self.misleading, settings.signed_share), seed, device
        )

    def start_phase(self, stages: int) -> None:
        """From now on, train the first `stages` of the network."""
        self.active_stages = stages
        for number, stage in enumerate(self.network.stages):
            stage.requires_grad_(number < stages)

    def start_step(self, step: int, frozen: bool) -> None:
        """A `frozen` network computes as it will in use."""

    def prepare(self, batch: Sample, rng: Rng | None) -> tuple[Any, ...]:
        """The arguments of `forward`, which gives the loss and the score. There is no `rng` in validation."""
        return batch, rng

    @abstractmethod
    def graphs(self) -> dict[str, GraphSpec]:
        """What the model file can run."""
