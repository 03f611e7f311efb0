"""From a `tf.function` to an ONNX file, and from such a file to a session."""

import json
from pathlib import Path
from typing import Any

from spl_tf.errors import SplError
from spl_tf.specs import Spec


def write(function: Any, path: Path, spec: Spec, opset: int) -> None:
    """Converts a function that has an input signature and returns a dict. The spec goes into the file's metadata."""
    import onnx

    # ONNX Runtime tidies the graph many times sooner than tf2onnx does. At this level it adds no operator of its own.
    open_session(_converted(function, opset).SerializeToString(), tidied=path)
    proto = onnx.load(path, format="protobuf")
    del proto.opset_import[:]
    proto.opset_import.add(version=opset)
    onnx.helper.set_model_props(proto, {"spl_tf_spec": json.dumps(spec.to_dict())})
    onnx.save(proto, path, format="protobuf")


def open_session(model: Path | bytes, threads: int | None = None, tidied: Path | None = None) -> Any:
    """A session on the CPU. With `tidied`, the graph is also written there, with its constants folded."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads or 0, 3
    if tidied:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(tidied)
        options.add_session_config_entry("session.save_model_format", "ONNX")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _converted(function: Any, opset: int) -> Any:
    import tensorflow as tf
    from tf2onnx import convert, tf_loader, tfonnx

    traced = function.get_concrete_function()
    inputs = [tensor.name for tensor in traced.inputs if tensor.dtype != tf.resource]
    outputs = [tensor.name for tensor in traced.outputs]
    frozen = tf_loader.from_function(traced, inputs, outputs)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(frozen, name="")
        try:
            converted = tfonnx.process_tf_graph(
                graph,
                opset=opset,
                input_names=inputs,
                output_names=outputs,
                tensors_to_rename=convert.tensor_names_from_structed(traced, inputs, outputs),
                custom_rewriter=[_keep_selections],
            )
        except ValueError as error:
            raise SplError(f"This model cannot be converted to ONNX: {error}") from error
    return converted.make_model("spl_tf")


def _keep_selections(graph: Any, nodes: list[Any]) -> list[Any]:
    """tf2onnx would turn `where` into a weighted sum, through which a lost point's NaN spreads to every output."""
    import onnx

    for node in nodes:
        if node.type == "SelectV2" and graph.get_dtype(node.output[0]) == onnx.TensorProto.FLOAT:
            node.set_attr("handles_nan", True)
    return nodes
