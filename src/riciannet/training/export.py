"""From a checkpoint to a model file, and back."""

import io
import warnings
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from riciannet.errors import InputError
from riciannet.runtime.model_file import ModelFile, current_name
from riciannet.training.checkpoint import Checkpoint
from riciannet.training.narrowing import with_room_for
from riciannet.training.recipe import Recipe, Stage, parse_recipe
from riciannet.training.tasks import build_task
from riciannet.training.tasks.base import GraphSpec
from riciannet.training.weights import grow_weights, load_weights


def export_model(state: Checkpoint, path: Path) -> None:
    recipe = parse_recipe({**state.recipe, "bfloat16": False})
    stored = torch.float16 if recipe.store_float16 else torch.float32
    weights = {
        name: tensor.to("cpu", stored) if tensor.ndim and tensor.is_floating_point() else tensor.cpu()
        for name, tensor in state.weights.items()
    }
    task = build_task(recipe).eval()
    load_weights(task.network, weights)
    graphs, parameters = {}, {}
    for name, graph in task.graphs().items():
        graphs[name], parameters[name] = _trace(task.network, graph)
    tilings = {name: graph.tiling for name, graph in task.graphs().items() if graph.tiling}
    run = {"recipe": state.recipe, "steps": state.step, "minutes": round(state.seconds / 60, 1), "images": state.images}
    runs = [*state.earlier_runs, run]
    credits = list(dict.fromkeys(credit for run in runs for credit in run["recipe"]["credits"]))
    weights = task.network.state_dict() | {current_name(name): tensor for name, tensor in weights.items()}
    arrays = {name: tensor.numpy() for name, tensor in weights.items()}
    ModelFile(recipe.network, runs, credits, arrays, graphs, parameters, tilings).save(path)


def continue_model(path: Path, recipe: Recipe) -> Checkpoint:
    """A new run that starts from a model file's weights, and so skips the phases that prepare the first stages.

    A compact network may be widened, and may gain or lose blocks and its non-local stage. A rank that is higher
    than the recipe's stays, for `narrow`.
    """
    model = ModelFile.load(path, recipe.network)
    stages = parse_recipe(model.runs[-1]["recipe"]).stages
    if not all(_can_become(own, wanted, recipe.network) for own, wanted in zip_longest(stages, recipe.stages)):
        raise InputError(f"{path}: the recipe's 'stages' must be this model's: {model.runs[-1]['recipe']['stages']}")
    torch.manual_seed(recipe.seed)
    stored = {current_name(name): torch.from_numpy(array) for name, array in model.weights.items()}
    weights = grow_weights(stored, build_task(with_room_for(stored, recipe)).network.state_dict())
    whole = (number for number, phase in enumerate(recipe.phases) if phase.stages in (0, len(recipe.stages)))
    return Checkpoint(weights=weights, phase=next(whole, 0), earlier_runs=model.runs)


def _can_become(own: Stage | None, wanted: Stage | None, network: str) -> bool:
    if not (own and wanted):
        return any(stage and stage.non_local for stage in (own, wanted))
    if network != "compact" or own.non_local or wanted.non_local:
        return own == wanted
    return own.channels <= wanted.channels


class _Traced(nn.Module):
    def __init__(self, network: nn.Module, graph: GraphSpec) -> None:
        super().__init__()
        self.network, self.graph = network, graph

    def forward(self, *inputs: Tensor) -> Any:
        return self.graph.compute(*inputs)


def _trace(network: nn.Module, graph: GraphSpec) -> tuple[bytes, list[str]]:
    """An ONNX graph without its weights, and their names."""
    import onnx  # continuing a model must work without it

    from riciannet.training.folding import fold_constants

    axes = {axis: f"size_{axis}" for axis in graph.free_axes}
    file: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter announces its successor at length
        torch.onnx.export(
            _Traced(network, graph).eval(),
            tuple(graph.inputs.values()),
            file,
            dynamo=False,
            opset_version=17,
            do_constant_folding=False,
            input_names=list(graph.inputs),
            output_names=graph.outputs,
            dynamic_axes={name: axes for name, tensor in graph.inputs.items() if tensor.ndim > 3},
        )
    model = onnx.load_from_string(file.getvalue())
    fold_constants(model)
    renamed = {f"network.{name}": name for name in network.state_dict()}
    weights = [tensor for tensor in model.graph.initializer if tensor.name in renamed]
    for tensor in weights:
        tensor.name = renamed[tensor.name]
        onnx.external_data_helper.set_external_data(tensor, "weights.npz")
        tensor.ClearField("raw_data")
    for node in model.graph.node:
        for names in (node.input, node.output):  # a weight that equals another is the output of a copy
            names[:] = [renamed.get(name, name) for name in names]
    return model.SerializeToString(), [tensor.name for tensor in weights]
