"""The one place that knows which inference runtime is used."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cemnode.errors import BundleError, UnusableImage

# Read once, when the library initialises; its API switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Array = NDArray[np.float32]


class Network:
    """An ONNX graph in float32, on one thread: views run side by side, which scales better."""

    def __init__(self, weights: bytes, shape: Sequence[int], outputs: Sequence[str]) -> None:
        import onnxruntime  # only where networks run

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # it keeps a second set of buffers, and gains no time
        try:
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        except Exception as error:  # its exception types share no base class
            raise BundleError(f"the weights cannot be loaded: {error}") from error
        self._input, self._outputs = self._session.get_inputs()[0], list(outputs)
        if self._input.shape[1:] != list(shape):
            raise BundleError(f"the weights take {self._input.shape[1:]}, not {list(shape)}")
        if not {output.name for output in self._session.get_outputs()} >= set(outputs):
            raise BundleError(f"the weights must have the outputs {' and '.join(outputs)}")

    def run(self, grey: Array) -> list[Array]:
        """`grey` and the outputs are of one image, without a batch axis."""
        outputs = self._session.run(self._outputs, {self._input.name: grey[None]})
        if not all(np.isfinite(output).all() for output in outputs):
            raise UnusableImage("the model gave no valid score for it")
        return [output[0] for output in outputs]
