"""Record a step as a CUDA graph. Small batches otherwise spend their time launching kernels."""

from collections.abc import Callable

import torch

from cemtrain import parallel
from cemtrain.network import Network

STEPS_BEFORE_CAPTURE = 3

Step = Callable[[], object]


def replayed(step: Step, network: Network) -> Step:
    """`step` itself where it cannot be recorded."""
    is_possible = next(network.parameters()).is_cuda and network.replayable
    return _Replayed(step) if is_possible and parallel.count() == 1 else step


class _Replayed:
    def __init__(self, step: Step) -> None:
        self._step, self._calls = step, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self) -> None:
        self._calls += 1
        if self._calls <= STEPS_BEFORE_CAPTURE:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._step()
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if self._calls == STEPS_BEFORE_CAPTURE + 1:
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._step()
        self._graph.replay()
