"""A departure from the ONNX standard that some writers make, and whose meaning is plain."""

import onnx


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
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for index, position in faults:
        del copy.graph.node[index].attribute[position].ints[0]
    return copy
