"""Running one graph of a model file on ONNX Runtime."""

import numpy as np
import onnxruntime
from onnxruntime import OrtValue

from riciannet.errors import InputError
from riciannet.runtime.model_file import ModelFile

# For builds that ignore ORT_DISABLE_TELEMETRY, and for a program that imported ONNX Runtime before us.
onnxruntime.disable_telemetry_events()

DEVICES = ("cpu", "cuda")

_CUDA = "CUDAExecutionProvider"
_NO_CUDA = (
    "the device 'cuda' needs an NVIDIA GPU, its driver and ONNX Runtime's GPU build: "
    "pip uninstall onnxruntime, then pip install --force-reinstall 'onnxruntime-gpu[cuda,cudnn]'"
)


class Graph:
    """Each call uses one thread. Callers run tiles side by side, so the number of threads never changes a result."""

    def __init__(self, model: ModelFile, name: str, device: str = "cpu") -> None:
        providers: list[object] = ["CPUExecutionProvider"]
        if device == "cuda":
            if _CUDA not in onnxruntime.get_available_providers():
                raise InputError(_NO_CUDA)
            onnxruntime.preload_dlls()
            # TF32 keeps 10 bits, too few for detail on bright tissue. Tiles vary, so timing kernels is waste.
            providers.insert(0, (_CUDA, {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # it would plan, and keep, a block of memory for each shape of tile
        try:
            names = model.parameters[name]
            # The options only borrow these values.
            self._weights = [OrtValue.ortvalue_from_numpy(model.weights[key].astype(np.float32)) for key in names]
            options.add_external_initializers(names, self._weights)
            # With its fallback, an error on the GPU would go on unseen on the CPU.
            self._session = onnxruntime.InferenceSession(model.graphs[name], options, providers, enable_fallback=0)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"the model file's graph '{name}' cannot be loaded: {error}") from error
        if device == "cuda" and _CUDA not in self._session.get_providers():  # it falls back without an error
            raise InputError(_NO_CUDA)

    def takes(self, name: str) -> bool:
        return any(entry.name == name for entry in self._session.get_inputs())

    def __call__(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """The outputs by name. Inputs that the graph does not take are left out."""
        taken = {entry.name: inputs[entry.name] for entry in self._session.get_inputs()}
        names = [entry.name for entry in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, taken), strict=True))
