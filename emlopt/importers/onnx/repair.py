"""Departures from the ONNX standard: those of writers, whose meaning is plain, and those of onnxruntime."""

from copy import deepcopy

import onnx
from onnx import helper

from emlopt.graph.onnx.operators.labels import stated_labels
from emlopt.graph.onnx.schemas import DEFAULT_DOMAINS, ML_DOMAIN, opsets_of, schema_of
from emlopt.solvers.errors import UnsupportedError

# onnxruntime takes these. It refuses the newest, which onnx writes by default.
_SAFE_OPSET, _SAFE_IR_VERSION = 20, 10


def repaired(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model, or a copy in which no MaxPool lists its number of channels as a first size of its kernel."""
    # Of the inputs, and of the tensors that are sure to have as many axes and channels.
    shapes = {value.name: value.type.tensor_type.shape.dim for value in model.graph.input}
    faults = []
    for index, node in enumerate(model.graph.node):
        if node.op_type not in ("MaxPool", "Relu") or not node.input or len(shapes.get(node.input[0], ())) < 3:
            continue
        shape = shapes[node.input[0]]
        shapes.update(dict.fromkeys(node.output, shape))
        for position, attribute in enumerate(node.attribute):
            kernel = attribute.ints
            if attribute.name == "kernel_shape" and len(kernel) == len(shape) - 1 and kernel[0] == shape[1].dim_value:
                faults.append((index, position))
    if not faults:
        return model
    copy = deepcopy(model)
    for index, position in faults:
        del copy.graph.node[index].attribute[position].ints[0]
    return copy


def make_runnable(model: onnx.ModelProto, name: str) -> None:
    """Restates the model, with the same meaning, in a form that onnxruntime takes."""
    opsets, needed = opsets_of(model), _SAFE_OPSET
    for node in model.graph.node:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if (
            node.op_type == "TreeEnsemble"
            and "post_transform" in attributes
            and attributes["post_transform"].i in (1, 2)
        ):
            raise UnsupportedError(
                f"{name} has a TreeEnsemble with a post_transform, on which runtimes disagree: onnxruntime swaps "
                "SOFTMAX and LOGISTIC. Export it with the transform as an operator of its own."
            )
        if node.op_type == "LinearClassifier" and "intercepts" not in attributes and stated_labels(node):
            node.attribute.append(helper.make_attribute("intercepts", [0.0] * len(stated_labels(node))))
        # A window of one entry needs no padding, but onnxruntime computes a negative one and fails.
        is_padded = node.op_type == "MaxPool" and {"auto_pad", "kernel_shape"} <= attributes.keys()
        if is_padded and attributes["auto_pad"].s.startswith(b"SAME") and set(attributes["kernel_shape"].ints) == {1}:
            attributes["auto_pad"].s = b"VALID"
        # onnxruntime crashes if these outputs are listed without names.
        if node.op_type == "BatchNormalization" and not any(node.output[1:]):
            del node.output[1:]
        if node.domain in DEFAULT_DOMAINS and (schema := schema_of(str(node.op_type), opsets)):
            node.domain, needed = "", max(needed, schema.since_version)
    model.ClearField("opset_import")
    model.opset_import.add(domain="", version=min(opsets[""], needed))
    if any(node.domain == ML_DOMAIN for node in model.graph.node):
        model.opset_import.add(domain=ML_DOMAIN, version=opsets[ML_DOMAIN])
    model.ir_version = min(model.ir_version, _SAFE_IR_VERSION)


def needs_reference(model: onnx.ModelProto) -> bool:
    """onnxruntime loads a dilated convolution with automatic padding, but then fails to run it."""
    return any(
        any(item.name == "auto_pad" and item.s.startswith(b"SAME") for item in node.attribute)
        and any(item.name == "dilations" and max(item.ints, default=1) > 1 for item in node.attribute)
        for node in model.graph.node
    )
