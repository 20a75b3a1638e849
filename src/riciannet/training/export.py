"""From a checkpoint to a model file, and back."""

import io
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from riciannet.errors import InputError
from riciannet.networks.compact import CompactNetwork
from riciannet.networks.estimator import NoiseEstimator
from riciannet.runtime.model_file import ModelFile
from riciannet.training.checkpoint import Checkpoint
from riciannet.training.recipe import Recipe, parse_recipe
from riciannet.training.tasks import build_task


def export_model(state: Checkpoint, path: Path) -> None:
    recipe = parse_recipe({**state.recipe, "bfloat16": False})
    network = build_task(recipe).network.eval()
    network.load_state_dict(state.weights)
    graphs = _compact_graphs(network) if isinstance(network, CompactNetwork) else _estimator_graphs(network)
    run = {"recipe": state.recipe, "steps": state.step, "minutes": round(state.seconds / 60, 1), "images": state.images}
    runs = [*state.earlier_runs, run]
    credits = list(dict.fromkeys(credit for run in runs for credit in run["recipe"]["credits"]))
    weights = {name: tensor.cpu().numpy() for name, tensor in state.weights.items()}
    ModelFile(recipe.network, runs, credits, weights, graphs).save(path)


def continue_model(path: Path, recipe: Recipe) -> Checkpoint:
    """A new run that starts from a model file's weights."""
    model = ModelFile.load(path, recipe.network)
    stages = parse_recipe(model.runs[-1]["recipe"]).stages
    if stages != recipe.stages:
        raise InputError(f"{path}: the recipe's 'stages' must be this model's: {model.runs[-1]['recipe']['stages']}")
    weights = {name: torch.from_numpy(array) for name, array in model.weights.items()}
    return Checkpoint(weights=weights, earlier_runs=model.runs)


class _LastResult(nn.Module):
    def __init__(self, network: CompactNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.network(*inputs)[-1]


def _compact_graphs(network: CompactNetwork) -> dict[str, bytes]:
    volume = torch.ones(1, 1, 8, 10, 12)
    inputs = {"image": volume, "missing": volume < 0, "sigma": volume + 0, "spectrum": torch.ones(1, 3, 4)}
    inputs |= {name: torch.ones(1) for name in ("coils", "thickness", "keep_bias")}
    graphs = {}
    for name, stages in (("fast", 1), ("default", len(network.stages))):
        network.active_stages = stages
        graphs[name] = _trace(_LastResult(network), inputs, ["result"], (2, 3, 4))
    return graphs


def _estimator_graphs(network: NoiseEstimator) -> dict[str, bytes]:
    volume = torch.ones(1, 1, 16, 24, 32)
    cells = network.describer(volume, volume).detach()
    return {
        "describer": _trace(network.describer, {"image": volume, "valid": volume + 0}, ["cells"], (2, 3, 4)),
        "judge": _trace(network.judge, {"cells": cells}, ["log_sigma", "log_spectrum", "log_coils"], (1, 2, 3)),
    }


def _trace(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], spatial: tuple[int, ...]) -> bytes:
    """An ONNX graph whose 5-D inputs take any size along their `spatial` axes."""
    axes = dict(zip(spatial, ("depth", "height", "width"), strict=True))
    graph: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter announces its successor at length
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            graph,
            dynamo=False,
            opset_version=17,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: axes for name, tensor in inputs.items() if tensor.ndim == 5},
        )
    return bytes(graph.getvalue())
