"""A training run: a recipe and images in; a checkpoint, a model file and curves out."""

import gc
import logging
import math
import os
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from riciannet.errors import InputError
from riciannet.runtime.model_file import find_model
from riciannet.training.checkpoint import Checkpoint
from riciannet.training.export import continue_model, export_model
from riciannet.training.images import load_images
from riciannet.training.loop import Trainer
from riciannet.training.narrowing import narrow
from riciannet.training.recipe import Recipe, load_recipe, parse_recipe
from riciannet.training.tasks.base import Sampler

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    data: Path
    folder: Path
    init: str | None = None  # a shipped model's name, or a model file
    minutes: float = math.inf
    device: str = "cpu"
    threads: int | None = None
    export: bool = True

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.pt"


def train(run: Run, recipe_file: Path) -> None:
    """Start the run, or resume it if its folder holds a checkpoint."""
    recipe = load_recipe(recipe_file)
    state = open_state(run, recipe)
    images, validation = load_images(run.data)
    if not validation:
        log.info("No validation images: validating on other patches of the training images")
    advance(run, recipe, state, images, validation or images)


def open_state(run: Run, recipe: Recipe) -> Checkpoint:
    if run.checkpoint.exists():
        return _resume(run.checkpoint, recipe)
    return Checkpoint() if run.init is None else continue_model(find_model(run.init), recipe)


def advance(
    run: Run,
    recipe: Recipe,
    state: Checkpoint,
    images: list[Any],
    validation: list[Any],
    sampler: Sampler | None = None,
) -> bool:
    """Train and export. Return whether this is the first process, which alone writes files."""
    deadline = time.monotonic() + 60 * run.minutes
    device = _set_up_torch(run.device, run.threads)
    run.folder.mkdir(parents=True, exist_ok=True)

    state.weights = narrow(state.weights, recipe, images)
    trainer = Trainer(recipe, state, images, validation, device, sampler)
    trainer.run(run.checkpoint, deadline)
    if distributed.is_initialized():
        # Gloo aborts if its threads outlive the interpreter, so nothing may still hold the group.
        gc.collect()
        distributed.barrier()
        distributed.destroy_process_group()
    if trainer.rank:
        return False
    if state.phase < len(recipe.phases):
        log.info(f"Stopped at step {state.step}; the same command resumes")
    if run.export:
        from riciannet.training.curves import plot_curves  # a GPU machine may lack matplotlib

        export_model(state, run.folder / "model.rnet")
        plot_curves(state.curves, trainer.task.score_name, run.folder / "curves.png")
        log.info(f"Wrote model.rnet and curves.png in {run.folder}")
    return True


def _resume(checkpoint: Path, recipe: Recipe) -> Checkpoint:
    state = Checkpoint.load(checkpoint)
    earlier = parse_recipe(state.recipe)
    if any(getattr(earlier, key) != getattr(recipe, key) for key in ("network", "stages", "optimiser")):
        raise InputError(
            f"{checkpoint}: it belongs to another network or optimiser than the recipe's; choose another folder"
        )
    log.info(f"Resuming {checkpoint} at step {state.step}")
    return state


def _set_up_torch(device: str, threads: int | None) -> str:
    if device == "cuda":
        if not torch.cuda.is_available():
            raise InputError("this build of torch finds no CUDA device")
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    if distributed.is_torchelastic_launched():
        distributed.init_process_group("nccl" if device == "cuda" else "gloo")
    # With AMX, oneDNN writes past a buffer when it takes the gradient of a convolution on a few wide slices.
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX512_CORE_BF16"
    torch.backends.cudnn.benchmark = True  # batches come in a few shapes only
    torch.backends.cudnn.allow_tf32 = False  # its 10 bits are too few for detail on bright tissue
    # A 1×1 kernel has the same layout under any strides.
    warnings.filterwarnings("ignore", "Grad strides do not match")
    if threads:
        torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # they slow a CPU many times over
    return device
