"""What the compact network learns."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from riciannet.networks.compact import CompactNetwork, Size
from riciannet.networks.quantisation import set_mode
from riciannet.physics.layout import pad_to_even
from riciannet.runtime.model_file import ModelFile, Tiling, find_model
from riciannet.training.recipe import Recipe, parse_recipe
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Sample
from riciannet.training.tasks.base import DECIBELS, GraphSpec, Task
from riciannet.training.weights import load_weights

_EARLY_STAGE_WEIGHT = 0.2
_KEEP_BIAS_SHARE = 0.15
NEGLIGIBLE_ERROR = 0.005  # in σ²: keeps the flattest patches from ruling the logarithm
_TEACHER_SHARE = 0.6  # of the target
_REGION = 8  # voxels
_REGION_WEIGHT = 2.0  # of the error in a region's mean, which is what people measure
_STEPS_PER_MEASUREMENT = 16
_SETTLING_STEPS = 400
# Overlaps of 8 gain under 0.005 dB, for up to 10% more time.
_TILING, _FAST_TILING = Tiling(overlap=6, voxels=520_000), Tiling(overlap=4, voxels=520_000)


class CompactTask(Task):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.recipe = _build_network(recipe), recipe
        self.teachers: list[CompactNetwork] = []  # a list hides it from the optimiser
        side = recipe.samples.size // 8 * 8
        self.shapes = [
            (0.40, (side,) * 3),
            (0.08, (side - 1,) * 3),
            (0.20, (side // 2 - 2, 3 * side // 2, 3 * side // 2)),
            (0.10, (side // 4, 2 * side, 2 * side)),
            (0.04, (3, 2 * side + 15, 2 * side + 15)),
            (0.18, (1, 4 * side, 4 * side)),
        ]

    def start_phase(self, stages: int) -> None:
        super().start_phase(stages)
        if self.recipe.teacher and not self.teachers:
            model = ModelFile.load(find_model(self.recipe.teacher), "compact")
            teacher = _build_network(replace(parse_recipe(model.runs[-1]["recipe"]), bfloat16=self.recipe.bfloat16))
            load_weights(teacher, {name: torch.from_numpy(array) for name, array in model.weights.items()})
            self.teachers.append(teacher.requires_grad_(False).to(next(self.parameters()).device))

    def start_step(self, step: int, frozen: bool) -> None:
        # The first measurements settle the limits, and from then on they only have to follow the weights.
        measures = step % (_STEPS_PER_MEASUREMENT * (1 if step < _SETTLING_STEPS else 6)) == 0
        set_mode(self.network, "round" if frozen else "measure" if measures else "exact")
        self.is_replayable = not (frozen or measures)

    def prepare(self, batch: Sample, rng: Rng | None) -> tuple[Tensor, ...]:
        """With `rng`, the network is told the noise as an estimator might find it."""
        told = _misjudge(batch, rng) if rng else batch
        signed = (batch.coils == 0).float()
        keep_bias = signed.maximum(rng.tensor(rng.random(len(signed)) < _KEEP_BIAS_SHARE)) if rng else signed
        truth = torch.where(keep_bias.view(-1, 1, 1, 1, 1) > 0, batch.expected, batch.signal)
        image, sigma = pad_to_even(batch.noisy, torch), pad_to_even(told.sigma, torch)
        missing = ~pad_to_even(batch.valid, torch, repeat=False)
        given = image, missing, sigma, told.spectrum, told.coils.clamp(min=1), batch.thickness, keep_bias, signed
        return truth, batch.valid / batch.sigma, *given

    def forward(self, truth: Tensor, weight: Tensor, *given: Tensor) -> tuple[Tensor, Tensor]:
        """The loss and the score. The network is `given` its inputs."""
        original, share = tuple(map(slice, truth.shape)), (weight > 0).float().mean((1, 2, 3, 4))
        region = [min(size, _REGION) for size in truth.shape[2:]]

        def error_of(result: Tensor, target: Tensor) -> Tensor:
            error = (result - target) * weight
            total = error.square().mean((1, 2, 3, 4))
            if self.training:
                total = total + _REGION_WEIGHT * functional.avg_pool3d(error, region).square().mean((1, 2, 3, 4))
            return total / share

        target, least = truth, torch.full_like(share, NEGLIGIBLE_ERROR)
        if self.teachers and self.training:
            taught = self.teachers[0](*given)[-1][original]
            target = truth.lerp(taught, _TEACHER_SHARE)
            # What the teacher spares the student of its error still counts in the weight of a sample.
            least = least + error_of(taught, truth) - error_of(taught, target)
        results = self.network(*given, self.active_stages)
        *early, last = ((error_of(result[original], target) + least).log().mean() for result in results)
        before = (error_of(given[0][original], truth) + NEGLIGIBLE_ERROR).log().mean()
        return last + _EARLY_STAGE_WEIGHT * sum(early), DECIBELS * (before - last.detach())

    def graphs(self) -> dict[str, GraphSpec]:
        set_mode(self.network, "round")
        volume = torch.ones(1, 1, 8, 10, 12)
        inputs = {"image": volume, "missing": volume < 0, "sigma": volume + 0, "spectrum": torch.ones(1, 3, 4)}
        numbers = "coils", "thickness", "keep_bias", *["signed"] * (self.recipe.samples.signed_share > 0)
        inputs |= {name: torch.ones(1) for name in numbers}

        def graph(stages: int | None, tiling: Tiling) -> GraphSpec:
            return GraphSpec(
                lambda *given: self.network(*given, stages=stages)[-1], inputs, ["result"], (2, 3, 4), tiling
            )

        return {"fast": graph(1, _FAST_TILING), "default": graph(None, _TILING)}


def _build_network(recipe: Recipe) -> CompactNetwork:
    sizes = [Size(stage.channels, stage.blocks, stage.coarse_blocks, stage.rank) for stage in recipe.stages]
    non_local = sizes.pop() if recipe.stages[-1].non_local else None
    return CompactNetwork(sizes, recipe.bfloat16, non_local)


def _misjudge(batch: Sample, rng: Rng) -> Sample:
    count = len(batch.noisy)
    spread = rng.tensor(rng.choice([0.01, 0.03, 0.09], count, p=[0.45, 0.4, 0.15]))
    errors = 0.7 * rng.field(batch.sigma.shape[2:], 20) * rng.white([count, 1, 1, 1, 1]).sign()
    sigma = batch.sigma * torch.exp(spread.view(-1, 1, 1, 1, 1) * (errors + rng.white([count, 1, 1, 1, 1])))
    spectrum = batch.spectrum * torch.exp(2.5 * spread.view(-1, 1, 1) * rng.white(batch.spectrum.shape))
    coils = batch.coils * torch.exp(2 * spread * rng.white([count]) * (batch.coils > 1))
    return batch._replace(sigma=sigma, spectrum=spectrum / spectrum.mean(-1, keepdim=True), coils=coils)
