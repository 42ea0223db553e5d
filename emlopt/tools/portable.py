"""`emlopt.to_onnx`: a trained model as ONNX that other runtimes take too."""

from copy import deepcopy

import numpy as np
import onnx
from onnx import helper, numpy_helper

from emlopt.importers.onnx.source import Runtime
from emlopt.importers.trained import load_model
from emlopt.solvers.errors import UnsupportedError


def to_onnx(model: object, inputs: int) -> onnx.ModelProto:
    """A network, linear model or scikit-learn tree with so many numeric inputs. A tree's leaves become float32."""
    trained = load_model(model, inputs).refreshed()
    written = deepcopy(trained.export.model)
    # What came as ONNX has the types that the standard gives its trees already.
    if isinstance(trained.export.run, Runtime):
        return written
    nodes, singles = written.graph.node, set[str]()
    for node in nodes:
        if node.op_type == "Cast" and node.attribute[0].i == onnx.TensorProto.FLOAT:
            singles.update(node.output)
    trees = [
        i for i, node in enumerate(nodes) if any(field.name == "nodes_values_as_tensor" for field in node.attribute)
    ]
    if trained.export.categories or any(nodes[position].input[0] not in singles for position in trees):
        raise UnsupportedError(
            f"{trained.name} has categories, or splits in double precision, which plain ONNX cannot hold. "
            "Give it to Predictor as it is."
        )
    for position in reversed(trees):
        _to_single_precision(node := nodes[position])
        nodes.insert(
            position + 1,
            helper.make_node("Cast", [f"{node.output[0]}_single"], node.output, to=onnx.TensorProto.DOUBLE),
        )
        node.output[0] += "_single"
    return written


def _to_single_precision(trees: onnx.NodeProto) -> None:
    for attribute in (field for field in trees.attribute if field.name.endswith("_as_tensor")):
        exact = numpy_helper.to_array(attribute.t)
        single = exact.astype(np.float32)
        # Rounded down, a threshold parts the float32 inputs as it did.
        if attribute.name == "nodes_values_as_tensor":
            single = np.where(single > exact, np.nextafter(single, -np.inf), single)
        attribute.CopyFrom(helper.make_attribute(attribute.name.removesuffix("_as_tensor"), single.tolist()))
