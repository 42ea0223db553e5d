"""Model-local functions, written out where they are called."""

from collections.abc import Iterator
from itertools import zip_longest

import onnx
from onnx import helper

from emlopt.graph.limits import MOST_HELD_NUMBERS, MOST_OPERATORS, RefusalError, require_at_most
from emlopt.graph.onnx.schemas import DEFAULT_DOMAINS, ML_DOMAIN, opsets_of, schema_of, stated_opsets

_MOST_BYTES = 8 * MOST_HELD_NUMBERS


def inline_functions(model: onnx.ModelProto) -> None:
    """Changes the model. onnx's own inliner has no limit, and a few nested calls can make billions of nodes."""
    functions = {
        (function.domain, function.name, function.overload): function
        for function in model.functions
        # Runtimes prefer the standard operator to a function of the same name.
        if function.domain not in (*DEFAULT_DOMAINS, ML_DOMAIN) or not schema_of(function.name, opsets_of(model))
    }
    pending = list(model.graph.node)[::-1]
    nodes = []
    calls = 0
    size = 0
    while pending:
        node = pending.pop()
        if (function := functions.get((node.domain, node.op_type, node.overload))) is None:
            nodes.append(node)
            continue
        calls += 1
        require_at_most(calls, MOST_OPERATORS, "calls of functions")
        require_at_most(len(nodes) + len(pending) + len(function.node), MOST_OPERATORS, "operators")
        _adopt_opsets(model, function)
        for inner in _body(function, node, f"{node.op_type}#{calls}/"):
            size += inner.ByteSize()
            require_at_most(size, _MOST_BYTES, "bytes for its functions")
            pending.append(inner)
    written = onnx.GraphProto(node=nodes)
    model.graph.ClearField("node")
    model.graph.node.extend(written.node)
    model.ClearField("functions")


def _adopt_opsets(model: onnx.ModelProto, function: onnx.FunctionProto) -> None:
    own = stated_opsets(function.opset_import)
    for domain in own.keys() - stated_opsets(model.opset_import).keys():
        model.opset_import.append(helper.make_opsetid(domain, own[domain]))
    opsets = opsets_of(model)
    for node in function.node:
        outer, inner = (schema_of(node.op_type, versions) for versions in (opsets, opsets | own))
        if outer and inner and outer.since_version != inner.since_version:
            raise RefusalError(
                f"has a function {function.name} with another version of {node.op_type} than the model's. "
                "Export both with the same opset."
            )


def _body(function: onnx.FunctionProto, call: onnx.NodeProto, prefix: str) -> Iterator[onnx.NodeProto]:
    """The function's nodes, last first, with the names and attributes of this call."""
    names = {"": "", **dict(zip_longest(function.input, call.input[: len(function.input)], fillvalue=""))}
    names |= {formal: actual for formal, actual in zip(function.output, call.output, strict=False) if actual}
    given = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}
    for node in reversed(function.node):
        inputs, outputs = ([names.get(key, prefix + key) for key in keys] for keys in (node.input, node.output))
        written = helper.make_node(
            node.op_type, inputs, outputs, node.name and prefix + node.name, domain=node.domain, overload=node.overload
        )
        for attribute in node.attribute:
            if (value := given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute) is not None:
                written.attribute.append(value)
                written.attribute[-1].name = attribute.name
                require_at_most(written.ByteSize(), _MOST_BYTES, "bytes for its functions")
        yield written
