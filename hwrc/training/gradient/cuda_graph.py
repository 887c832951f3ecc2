"""CUDA graph capture, which launches the many small kernels of a training step as one."""

from collections.abc import Callable

import torch
from torch import Tensor

_WARM_UP_CALLS = 3


class GraphedFunction:
    """Calls `function` on CUDA copies of fixed-shape inputs, replaying a graph after warm-up.

    `function` must not synchronize the device. Each call overwrites the previous result.
    """

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self.function = function
        self.device = device
        self.call_count = 0
        self.graph = torch.cuda.CUDAGraph()
        self.stream = torch.cuda.Stream(device)
        self.static_inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> Tensor:
        with torch.cuda.device(self.device):
            return self._run_on_device(inputs)

    def _run_on_device(self, inputs: tuple[Tensor, ...]) -> Tensor:
        if not self.static_inputs:
            self.static_inputs = [torch.empty_like(x, device=self.device) for x in inputs]
        for static_input, x in zip(self.static_inputs, inputs, strict=True):
            static_input.copy_(x)
        self.call_count += 1
        if self.call_count <= _WARM_UP_CALLS:
            # Libraries and optimizers allocate in their first calls, on the capturing stream.
            self.stream.wait_stream(torch.cuda.current_stream(self.device))
            with torch.cuda.stream(self.stream):
                result = self.function(*self.static_inputs)
            torch.cuda.current_stream(self.device).wait_stream(self.stream)
            return result
        if self.call_count == _WARM_UP_CALLS + 1:
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.static_result = self.function(*self.static_inputs)
        self.graph.replay()
        return self.static_result
