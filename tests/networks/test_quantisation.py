"""The shipped graphs give the same result on CPUs whose products of bytes can overflow 16 bits."""

import numpy as np
import onnx
import onnxruntime
import pytest

from riciannet.runtime.model_file import SHIPPED, ModelFile


@pytest.mark.parametrize("name, in_floats", [("default", 7), ("fast", 1)])
def test_convolutions_run_in_integers_that_cannot_saturate(name, in_floats, tmp_path):
    model, options = ModelFile.load(SHIPPED / "default.rnet"), onnxruntime.SessionOptions()
    weights = [onnxruntime.OrtValue.ortvalue_from_numpy(model.weights[key]) for key in model.parameters[name]]
    options.add_external_initializers(model.parameters[name], weights)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(model.graphs[name], options)
    graph = onnx.load(options.optimized_model_filepath).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    kernels = [constants[node.input[3]] for node in graph.node if node.op_type == "QLinearConv"]
    # Only the transforms and the non-local stage
    assert sum(node.op_type in ("Conv", "FusedConv") for node in graph.node) == in_floats
    assert 2 * 255 * max(np.abs(onnx.numpy_helper.to_array(kernel).astype(int)).max() for kernel in kernels) < 2**15
