"""A classifier's graph gives a label beside its probabilities. Only the probabilities are read."""

from collections.abc import Hashable

import onnx
from onnx import TensorProto, numpy_helper

CLASSIFIERS = frozenset({"LinearClassifier", "TreeEnsembleClassifier", "SVMClassifier"})
_LABEL_TYPES = frozenset({TensorProto.INT64, TensorProto.INT32, TensorProto.STRING, TensorProto.BOOL})


def value_outputs(graph: onnx.GraphProto) -> tuple[str, ...]:
    """The names of the outputs, without a classifier's labels if there is anything else."""
    kept = tuple(value.name for value in graph.output if value.type.tensor_type.elem_type not in _LABEL_TYPES)
    classifies = any(node.op_type in CLASSIFIERS or node.op_type == "ArgMax" for node in graph.node)
    return kept if kept and classifies else tuple(value.name for value in graph.output)


def stated_labels(node: onnx.NodeProto) -> tuple[Hashable, ...]:
    for attribute in node.attribute:
        if str(attribute.name).startswith("classlabels_") and (attribute.ints or attribute.strings):
            return (*attribute.ints, *(text.decode(errors="replace") for text in attribute.strings))
    return ()


def class_labels(graph: onnx.GraphProto) -> tuple[Hashable, ...] | None:
    """The label of each probability, if the graph is one classifier and states them."""
    outputs = value_outputs(graph)
    if len(outputs) != 1:
        return None
    for node in graph.node:
        if node.op_type in (*CLASSIFIERS, "ZipMap") and outputs[0] in node.output:
            return stated_labels(node) or None
    if len(graph.output) == 1:
        return None
    winners = {name for node in graph.node if node.op_type == "ArgMax" for name in node.output}
    tables = {
        node.input[0]
        for node in graph.node
        if node.op_type in ("ArrayFeatureExtractor", "Gather") and winners.intersection(node.input[1:])
    }
    found = {_entries(tensor) for tensor in graph.initializer if tensor.name in tables}
    found = found or {stated_labels(node) for node in graph.node if node.op_type in CLASSIFIERS}
    return (found.pop() or None) if len(found) == 1 else None


def _entries(tensor: onnx.TensorProto) -> tuple[Hashable, ...]:
    if tensor.data_location == TensorProto.EXTERNAL:
        return ()
    try:
        return tuple(numpy_helper.to_array(tensor).ravel().tolist())
    except (ValueError, TypeError, LookupError):
        return ()
