"""The one place that knows which inference runtime is used."""

import os
import threading
from collections.abc import Sequence
from functools import cache
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from cemnode.errors import BundleError, UnusableImage

# Read once, when the library initialises; its API switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Array = NDArray[np.float32]

_FIRST_USE = threading.Lock()  # a pool of memory can be registered only once


class OnnxModel:
    """An ONNX graph in float32, on one thread: whole passes side by side scale better."""

    def __init__(self, weights: bytes, shape: Sequence[int], outputs: Sequence[str]) -> None:
        with _FIRST_USE:
            onnxruntime = _library()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # it keeps a second set of buffers, and gains no time
        options.add_session_config_entry("session.use_env_allocators", "1")
        try:
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        except Exception as error:  # its exception types share no base class
            raise BundleError(f"the weights cannot be loaded: {error}") from error
        self._input = self._session.get_inputs()[0]
        self._outputs = list(outputs)
        if self._input.shape[1:] != list(shape):
            raise BundleError(f"the weights take {self._input.shape[1:]}, not {list(shape)}")
        if not {output.name for output in self._session.get_outputs()} >= set(outputs):
            raise BundleError(f"the weights must have the outputs {' and '.join(outputs)}")

    def run(self, grey: Array) -> dict[str, Array]:
        """The outputs for one image, by name. Neither they nor `grey` have a batch axis."""
        outputs = self._session.run(self._outputs, {self._input.name: grey[None]})
        if not all(np.isfinite(output).all() for output in outputs):
            raise UnusableImage("the model gave no valid score for it")
        return {name: output[0] for name, output in zip(self._outputs, outputs, strict=True)}


@cache
def _library() -> ModuleType:
    """Imported only where networks run. They take turns, so they share one pool of memory."""
    import onnxruntime as ort

    memory = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))
    return ort
