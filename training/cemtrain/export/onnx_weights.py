"""Turn a trained network into the ONNX file that a bundle carries."""

import logging
import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from cemnode.analysis import runtime
from cemnode.imaging.frame import Picture
from cemtrain.errors import DataError
from cemtrain.models.network import SCORE_TOLERANCE, Network, score_gap


def to_onnx(network: Network, examples: list[Picture]) -> bytes:
    """The weights, checked against the network on `examples`. Raises `DataError`."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (torch.from_numpy(examples[0]).float()[None],),
            input_names=["grey"],
            output_names=network.output_names,
            opset_version=20,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _drop_source_notes(model.graph)
    _store_as_half(model.graph)
    weights = model.SerializeToString()

    served = runtime.OnnxModel(weights, examples[0].shape, ["scores"])
    if (gap := score_gap(network, served, examples)) > SCORE_TOLERANCE:
        raise DataError(f"the exported scores differ from the checkpoint's by {gap:.3f}")
    return weights


def _drop_source_notes(graph: onnx.GraphProto) -> None:
    """The exporter records stack traces, with the paths of the machine it ran on."""
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def _store_as_half(graph: onnx.GraphProto) -> None:
    """Halve the file. The runtime folds the casts on loading, and computes in float32."""
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        name = tensor.name
        if values.dtype == np.float32 and values.size >= 1024:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.node.insert(
                0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            )
