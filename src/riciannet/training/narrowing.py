"""Lowering the rank of a trained network's blocks, with the least change to its results.

Between a block's two filters nothing is non-linear, so any projection there can be folded into them. The best one keeps
the directions that both carry much and matter much, which a few batches show.
"""

import math
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from riciannet.networks.blocks import Block
from riciannet.training.images import TrainingImage
from riciannet.training.recipe import Recipe
from riciannet.training.tasks.compact import NEGLIGIBLE_ERROR, CompactTask
from riciannet.training.weights import load_weights

_BATCHES = 100


def with_room_for(weights: dict[str, Tensor], recipe: Recipe) -> Recipe:
    """The recipe with any higher ranks that the `weights` have."""
    stages = []
    for number, stage in enumerate(recipe.stages):
        rank = len(weights.get(f"stages.{number}.blocks.0.across.weight", ()))
        stages.append(replace(stage, rank=rank) if rank > (stage.rank or stage.channels) else stage)
    return replace(recipe, stages=stages)


def narrow(weights: dict[str, Tensor], recipe: Recipe, images: list[TrainingImage]) -> dict[str, Tensor]:
    """The `weights` at the recipe's ranks."""
    if (wide := with_room_for(weights, recipe)) == recipe:
        return weights
    torch.manual_seed(recipe.seed)
    task = CompactTask(replace(wide, bfloat16=False))
    load_weights(task.network, weights)
    blocks = {name: module for name, module in task.network.named_modules() if isinstance(module, Block)}
    carried, mattering = _survey(task, blocks, images)
    narrowed = dict(weights)
    for name, block in blocks.items():
        stage = recipe.stages[int(name.split(".")[1])]
        if (rank := stage.rank or stage.channels) < block.across.out_channels:
            into, back = _projection(carried[name], mattering[name], rank)
            narrowed[f"{name}.across.weight"] = torch.einsum("rm,mi...->ri...", into, block.across.weight.detach())
            narrowed[f"{name}.within.weight"] = torch.einsum("om...,mr->or...", block.within.weight.detach(), back)
            narrowed[f"{name}.rounded.1.limit"] = torch.tensor(0.0)  # to be measured anew
    return narrowed


def _survey(
    task: CompactTask, blocks: dict[str, Block], images: list[TrainingImage]
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The second moments of the channels between each block's filters, and of the results' slopes by them."""
    carried: dict[str, Any] = defaultdict(float)
    mattering: dict[str, Any] = defaultdict(float)

    def add(moments: dict[str, Any], name: str, scale: float, channels: Tensor) -> None:
        rows = channels.detach().movedim(1, -1).flatten(0, -2).double()
        moments[name] += scale * rows.T @ rows

    def watch(name: str, _: object, __: object, channels: Tensor) -> None:
        add(carried, name, 1 / (_BATCHES * channels[:, 0].numel()), channels)
        channels.register_hook(partial(add, mattering, name, 1))

    for name, block in blocks.items():
        block.rounded[1].register_forward_hook(partial(watch, name))
    samples = replace(task.recipe.samples, size=min(task.recipe.samples.size, 32), reuse=1)
    batches = task.batches(images, samples, (task.recipe.seed, 0), "cpu")
    for step in range(_BATCHES):
        truth, weight, *given = task.prepare(batches.at(step, 2), None)
        for_loss = []
        for result in task.network(*given):
            error = (result[tuple(map(slice, truth.shape))] - truth) * weight
            # Along a random direction, the slope's square is on average the curvature of the loss.
            size = error.detach().square().sum((1, 2, 3, 4), keepdim=True) + NEGLIGIBLE_ERROR * truth[0].numel()
            for_loss.append((error * torch.randn_like(error) / size.sqrt()).sum())
        torch.autograd.backward(for_loss)
    return carried, mattering


def _projection(carried: Tensor, mattering: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """The matrices into `rank` channels of one size, which suits rounding, and back from them."""
    root = torch.linalg.cholesky(carried + 1e-9 * torch.eye(len(carried)))
    kept = torch.linalg.eigh(root.T @ mattering @ root).eigenvectors[:, -rank:]
    size = math.sqrt(carried.diag().mean())
    return (size * kept.T @ root.inverse()).float(), (root @ kept / size).float()
