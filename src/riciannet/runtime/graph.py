"""Running one graph of a model file on ONNX Runtime."""

import numpy as np
import onnxruntime

from riciannet.errors import InputError
from riciannet.runtime.model_file import ModelFile


class Graph:
    """Each call uses one thread. Callers run tiles side by side, so the number of threads never changes a result."""

    def __init__(self, model: ModelFile, name: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # it would plan, and keep, a block of memory for each shape of tile
        try:
            self._session = onnxruntime.InferenceSession(model.graphs[name], options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"the model file's graph '{name}' cannot be loaded: {error}") from error

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        return list(self._session.run(None, inputs))
