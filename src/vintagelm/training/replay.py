"""CUDA graphs. A small model's kernels take less time to run than to launch, so they are recorded once and replayed."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class Replayed:
    """Stands in for a function of CUDA tensors whose shapes stay the same.

    The first call is an ordinary one, which sets up whatever is made lazily. The second is recorded. From then on the
    function's Python no longer runs: keyword arguments keep their recorded values, and results are overwritten.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.warm = False
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *tensors: Tensor, **constants: Any) -> Any:
        if not self.warm:
            self.warm = True
            return self.function(*tensors, **constants)
        if self.graph is None:
            self.graph, self.inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in tensors]
            gc.collect()  # an old graph that was freed during the recording would spoil it
            # Other threads go on pinning batches meanwhile. A recording that fails would leave its own stream current.
            recording = torch.cuda.graph(self.graph, capture_error_mode="thread_local")
            with torch.cuda.stream(torch.cuda.current_stream()), recording:
                self.results = self.function(*self.inputs, **constants)
        for recorded, tensor in zip(self.inputs, tensors, strict=True):
            recorded.copy_(tensor, non_blocking=True)
        self.graph.replay()
        return self.results
