"""CUDA graphs. A step of a small network is thousands of kernels, which take longer to launch than to run."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

_REHEARSALS = 2  # in which cuDNN chooses its kernels and the gradients get their memory


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Tensor


class Replay:
    """Runs `work` as a graph that is recorded once for each shape of its inputs.

    `work` must not wait for the GPU, and doing it again must do no harm.
    """

    def __init__(self, work: Callable[..., Tensor]) -> None:
        self._work, self._memory = work, torch.cuda.graph_pool_handle()
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._recordings:
            self._recordings[shapes] = self._record([tensor.clone() for tensor in inputs])
        recording = self._recordings[shapes]
        for recorded, tensor in zip(recording.inputs, inputs, strict=True):
            recorded.copy_(tensor)
        recording.graph.replay()
        return recording.result.clone()  # the graphs share their memory

    def _record(self, inputs: list[Tensor]) -> _Recording:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_REHEARSALS):
                self._work(*inputs)
        # Another thread goes on pinning the memory of later batches.
        with torch.cuda.graph(graph, self._memory, stream, capture_error_mode="thread_local"):
            result = self._work(*inputs)
        return _Recording(graph, inputs, result)
