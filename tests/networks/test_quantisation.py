"""The shipped graphs give the same result on CPUs whose products of bytes can overflow 16 bits."""

import numpy as np
import onnx
import onnxruntime
import pytest

from riciannet.runtime.model_file import SHIPPED, ModelFile


@pytest.mark.parametrize("name", ["default", "fast"])
def test_convolutions_run_in_integers_that_cannot_saturate(name, tmp_path):
    model, options = ModelFile.load(SHIPPED / "default.rnet"), onnxruntime.SessionOptions()
    weights = [onnxruntime.OrtValue.ortvalue_from_numpy(model.weights[key]) for key in model.parameters[name]]
    options.add_external_initializers(model.parameters[name], weights)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(model.graphs[name], options)
    graph = onnx.load(options.optimized_model_filepath).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    kernels = [constants[node.input[3]] for node in graph.node if node.op_type == "QLinearConv"]
    assert len(kernels) > 3 * sum(node.op_type == "Conv" for node in graph.node)
    assert 2 * 255 * max(np.abs(onnx.numpy_helper.to_array(kernel).astype(int)).max() for kernel in kernels) < 2**15
