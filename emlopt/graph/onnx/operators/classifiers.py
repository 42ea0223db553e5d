"""From scores to probabilities, as the operators of ai.onnx.ml do it."""

from dataclasses import replace

import numpy as np

from emlopt.graph.curves import Curve
from emlopt.graph.limits import RefusalError, checked_shape
from emlopt.graph.onnx.operators.activations import sigmoid, softmax
from emlopt.graph.onnx.operators.arithmetic import matrix_product
from emlopt.graph.onnx.operators.call import Call, Operator
from emlopt.graph.onnx.operators.movement import concatenated, moved
from emlopt.graph.onnx.operators.patterns import applied, binary_lead
from emlopt.graph.tensor import Symbolic, Tensor, add, scale, symbolic

# The reader refuses a graph that computes with a classifier's first output.
NO_LABEL = np.empty(0)


def transformed(call: Call, scores: Tensor) -> Tensor:
    """(rows, outputs) after the operator's `post_transform`."""
    call.require("post_transform", "NONE", "LOGISTIC", "SOFTMAX")
    transform = call.get("post_transform", "NONE")
    if transform != "NONE" and scores.shape[-1] == 1:
        raise RefusalError(
            f"has post_transform={transform!r} on a single output, which onnxruntime skips. "
            "Export it with 'NONE', and the transform as an operator of its own."
        )
    if transform == "SOFTMAX":
        return softmax(call.builder, scores)
    if transform == "NONE":
        return scores
    scores = symbolic(scores)
    if scores.shape[-1] == 2 and not scores.combined(scores.positions, 1.0).magnitudes().any():
        # The sigmoids of -s and s add up to one, so one neuron gives both.
        return softmax(call.builder, scale(scores, 0.5))
    return sigmoid(call.builder, scores)


def with_opposite(scores: Tensor) -> Tensor:
    """The scores of two classes, from that of the second."""
    return concatenated([scale(scores, -1), scores], 1)


def class_count(call: Call) -> int:
    return max(len(call.get(f"classlabels_{kind}", ())) for kind in ("ints", "int64s", "strings"))


def _linear(call: Call, outputs: int) -> Tensor:
    weight = call.floats("coefficients").reshape(*checked_shape([outputs]), -1)
    rows = moved(symbolic(call.tensor()), np.atleast_2d)
    return add(matrix_product(rows, weight.T), call.floats("intercepts", 0.0))


def _linear_classifier(call: Call) -> list[Tensor]:
    outputs = len(call.get("intercepts", ())) or class_count(call)
    scores = _linear(call, outputs)
    if outputs == 1 and class_count(call) == 2:
        if call.get("post_transform") != "LOGISTIC":
            raise RefusalError(
                "has one score for two classes, on which runtimes disagree unless post_transform is 'LOGISTIC'. "
                "Give the trained model itself."
            )
        scores = with_opposite(scores)
    elif outputs != class_count(call):
        raise ValueError(f"it has {outputs} scores for {class_count(call)} classes")
    return [NO_LABEL, transformed(call, scores)]


def _normalizer(call: Call) -> Tensor:
    tensor = call.tensor()
    if call.get("norm") == "L1" and isinstance(tensor, Symbolic):
        if tensor.shares_of_one == tensor.shape[-1] or (tensor.shape[-1] == 2 and binary_lead(call.builder, tensor)):
            return tensor
        if (found := applied(call.builder, tensor, Curve.sigmoid)) and found.is_plain:
            scores = replace(found.arguments[0], shape=tensor.shape)
            logs = scale(call.builder.smooth(Curve.softplus, scale(scores, -1)), -1)
            return replace(softmax(call.builder, logs), scores=scores)
    raise RefusalError("divides by a norm that depends on the inputs. Use it only on a classifier's probabilities.")


def _zip_map(call: Call) -> Tensor:
    if call.tensor().shape[-1] != class_count(call):
        raise ValueError(f"it has {class_count(call)} labels for the shape {call.tensor().shape}")
    return call.tensor()


OPERATORS: dict[str, Operator] = {
    "LinearRegressor": lambda call: transformed(call, _linear(call, call.get("targets", 1))),
    "LinearClassifier": _linear_classifier,
    "Normalizer": _normalizer,
    "ZipMap": _zip_map,
}
