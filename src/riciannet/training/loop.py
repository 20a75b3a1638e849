"""The progressive training loop. It needs only torch and NumPy."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.optim import Adam, Optimizer

from riciannet.errors import InputError
from riciannet.training.checkpoint import Checkpoint
from riciannet.training.optimisers.dct_adam import DctAdam
from riciannet.training.optimisers.soap import Soap
from riciannet.training.recipe import Phase, Recipe
from riciannet.training.replay import Replay
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Sample
from riciannet.training.tasks import build_task
from riciannet.training.tasks.base import Sampler
from riciannet.training.weights import load_weights

log = logging.getLogger(__name__)

_WARM_UP_STEPS = 60
_OPTIMISERS: dict[str, Callable[..., Optimizer]] = {
    "soap": partial(Soap, weight_decay=0.01),
    "adam": Adam,
    "dct-adam": DctAdam,
}
_SECONDS_PER_CHECKPOINT = 90
_MOST_FAILURES_IN_A_ROW = 20
_VALIDATION_BATCHES = 16
_VALIDATION_SEED = 0, 2**31  # a rank that no process has


class Trainer:
    """Advances a checkpoint. Under `torchrun`, each process draws its own samples and the first one saves."""

    def __init__(
        self,
        recipe: Recipe,
        state: Checkpoint,
        images: list[Any],
        validation: list[Any],
        device: str,
        sampler: Sampler | None = None,
    ) -> None:
        """Each image has a `name`, and is what the `sampler` takes. By default that is the task's own."""
        self.recipe, self.state, self.device = recipe, state, device
        self.rank = distributed.get_rank() if distributed.is_initialized() else 0
        torch.manual_seed(recipe.seed)
        self.task = build_task(recipe).to(device)
        self.optimiser = _OPTIMISERS[recipe.optimiser](self.task.parameters(), 0)
        load_weights(self.task.network, state.weights)
        # The moments of a network that has gained parts since would go to the wrong ones.
        if state.optimiser and len(state.optimiser["param_groups"][0]["params"]) == len([*self.task.parameters()]):
            self.optimiser.load_state_dict(state.optimiser)
        state.recipe, state.images = asdict(recipe), sorted({*state.images, *(image.name for image in images)})
        # A run that continues a model must not repeat that model's samples.
        self.seed = recipe.seed + 1000 * len(state.earlier_runs)
        self.sampler = sampler or self.task.batches
        self.batches = self.sampler(images, recipe.samples, (self.seed, self.rank), device)
        self.validation = self._draw_validation(validation) if self.rank == 0 else []
        self.losses: list[Tensor] = []

    def run(self, checkpoint: Path, deadline: float) -> None:
        """Train until the recipe is done or `time.monotonic()` reaches `deadline`."""
        state = self.state
        while state.phase < len(self.recipe.phases):
            finished = self._run_phase(self.recipe.phases[state.phase], checkpoint, deadline)
            self._record()
            if finished:
                state.phase, state.phase_start = state.phase + 1, (state.step, state.seconds)
            self._save(checkpoint)
            if not finished:
                return

    def _run_phase(self, phase: Phase, checkpoint: Path, deadline: float) -> bool:
        state = self.state
        self.task.start_phase(phase.stages or len(self.recipe.stages))
        self.optimiser.zero_grad()
        task = nn.parallel.DistributedDataParallel(self.task) if distributed.is_initialized() else self.task
        launch = partial(self._find_gradients, task)
        replay = Replay(launch) if self.device == "cuda" and task is self.task else launch
        rng = Rng(self.seed, self.device)
        saved = last = time.monotonic()
        while True:
            steps, seconds = state.step - state.phase_start[0], state.seconds - state.phase_start[1]
            progress, left = self._agree(phase.progress(steps, seconds), deadline - last)
            if progress >= 1 or left <= 0:
                return progress >= 1
            share = min(1, (steps + 1) / _WARM_UP_STEPS, (1 - progress) / phase.decay)
            self.optimiser.param_groups[0]["lr"] = share * phase.learning_rate
            self.task.start_step(state.step, progress >= 1 - phase.frozen)
            rng.reseed(self.seed, self.rank, state.step, 2)
            self._step(replay if self.task.is_replayable else launch, self.batches.at(state.step, phase.batch), rng)
            now = time.monotonic()
            state.step, state.seconds, last = state.step + 1, state.seconds + now - last, now
            if now - saved > _SECONDS_PER_CHECKPOINT:
                self._record()
                self._save(checkpoint)
                saved = now

    def _step(self, find_gradients: Callable[..., Tensor], batch: Sample, rng: Rng) -> None:
        """Nothing here waits for a GPU, so that the next kernels are launched while it works."""
        self.losses.append(find_gradients(*self.task.prepare(batch, rng)))
        self.optimiser.step()
        if len(self.losses) % _MOST_FAILURES_IN_A_ROW == 0:
            self._check_progress()

    def _find_gradients(self, task: nn.Module, *inputs: Any) -> Tensor:
        """Return the loss. Where the gradient is not finite it is NaN, and the gradient becomes zero."""
        self.optimiser.zero_grad(set_to_none=False)  # a replay writes to the same memory
        loss, _ = task(*inputs)
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self.task.parameters(), self.task.gradient_limit)
        for parameter in self.task.parameters():
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(0, 0, 0)
        return torch.where(norm.isfinite(), loss.detach(), torch.nan)

    def _check_progress(self) -> None:
        if torch.stack(self.losses[-_MOST_FAILURES_IN_A_ROW:]).isnan().all():
            raise InputError(
                f"training diverged at step {self.state.step}: {_MOST_FAILURES_IN_A_ROW} gradients in a row were not "
                "finite. Lower the learning rate; the run resumes from its last checkpoint"
            )

    def _agree(self, *clocks: float) -> list[float]:
        """The first process's readings, so that all take the same rate and stop at the same step."""
        if not distributed.is_initialized():
            return list(clocks)
        shared = torch.tensor(clocks, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.tolist()

    def _draw_validation(self, images: list[Any]) -> list[Sample]:
        batches = self.sampler(images, replace(self.recipe.samples, reuse=1), _VALIDATION_SEED, "cpu")
        return [batches.at(step, 4).to(self.device) for step in range(_VALIDATION_BATCHES)]

    def _record(self) -> None:
        losses, self.losses = self.losses, []
        if self.rank or not losses:
            return
        self.task.eval()
        with torch.no_grad():
            results = [list(map(float, self.task(*self.task.prepare(batch, None)))) for batch in self.validation]
        self.task.train()
        validation_loss, score = np.mean(results, 0).tolist()
        state, loss = self.state, float(torch.stack(losses).nanmean())
        state.skipped_steps += int(torch.stack(losses).isnan().sum())
        state.curves.append({"step": state.step, "loss": loss, "validation_loss": validation_loss, "score": score})
        log.info(
            f"phase {state.phase + 1}, step {state.step}, {state.seconds / 60:.1f} min: "
            f"loss {loss:.3f}, validation {validation_loss:.3f}, {self.task.score_name} {score:.2f}"
            + (f"; {state.skipped_steps} steps skipped as not finite" if state.skipped_steps else "")
        )

    def _save(self, checkpoint: Path) -> None:
        self.state.weights, self.state.optimiser = self.task.network.state_dict(), self.optimiser.state_dict()
        if self.rank == 0:
            self.state.save(checkpoint)
