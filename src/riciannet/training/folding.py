"""Working out a traced graph's constants once. They are half of its nodes, which would slow every start."""

from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator


def fold_constants(model: onnx.ModelProto) -> None:
    """The weights do not count as constants, so that a model file holds each of them once."""
    graph, versions = model.graph, {entry.domain: entry.version for entry in model.opset_import}
    known: dict[str, Any] = {"": None}  # that name is an input left out
    kept = []
    for node in graph.node:
        if known.keys() >= set(node.input):
            values = ReferenceEvaluator(node, versions).run(None, {name: known[name] for name in node.input})
            known.update(zip(node.output, map(np.asarray, values), strict=True))
        else:
            kept.append(node)
    constants: dict[bytes, onnx.TensorProto] = {}
    for node in kept:
        for number, name in enumerate(node.input):
            if name and name in known:
                content = onnx.numpy_helper.from_array(known[name]).SerializeToString()
                node.input[number] = constants.setdefault(content, onnx.numpy_helper.from_array(known[name], name)).name
    graph.CopyFrom(onnx.helper.make_graph(kept, graph.name, graph.input, graph.output, graph.initializer))
    graph.initializer.extend(constants.values())
