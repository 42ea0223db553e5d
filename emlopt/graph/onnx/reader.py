"""ONNX -> graph IR, by symbolic execution of the operators for one row of input.

Each tensor is either a constant or an affine function of the nodes made so far. An affine operator only changes that
function, and any other adds a node, so the graph comes out with its affine chains already folded.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np
import onnx
from onnx import helper, numpy_helper

from emlopt.graph.builder import GraphBuilder
from emlopt.graph.limits import (
    MOST_HELD_NUMBERS,
    MOST_INPUTS,
    MOST_OPERATORS,
    MOST_OUTPUTS,
    MOST_TREE_NODES,
    RefusalError,
    checked_shape,
    require_at_most,
)
from emlopt.graph.nodes import Graph
from emlopt.graph.onnx.functions import inline_functions
from emlopt.graph.onnx.operators import COMPARING, OPERATORS
from emlopt.graph.onnx.operators.call import Call
from emlopt.graph.onnx.operators.constants import is_float, is_tiny_float, widened
from emlopt.graph.onnx.operators.labels import CLASSIFIERS, value_outputs
from emlopt.graph.onnx.operators.movement import chosen
from emlopt.graph.onnx.operators.patterns import binary_lead
from emlopt.graph.onnx.schemas import DEFAULT_DOMAINS, ML_DOMAIN, DType, opsets_of, require_understood, result_type
from emlopt.graph.tensor import Constant, Symbolic, Tensor, held_numbers, joined, symbolic, with_precision
from emlopt.graph.trail import NO_SOURCE, Trail
from emlopt.solvers.errors import InputError, UnsupportedError

# What NumPy and onnx raise on shapes, types and attributes that make no sense.
_MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)


@dataclass(frozen=True)
class InputTensor:
    name: str
    # For one row, so a batch axis has size 1.
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Reading:
    """The graph takes the inputs and gives the outputs one after the other, each flat in C order."""

    graph: Graph
    inputs: tuple[InputTensor, ...]
    outputs: tuple[str, ...]
    # The same graph with more outputs: a score for each class, of which the highest is the one predicted.
    scored: Graph


def read_onnx(model: onnx.ModelProto, name: str, missing: Sequence[int] = (), scores: str | None = None) -> Reading:
    """`name` is how messages start, such as "The file 'net.onnx'". The inputs at `missing` are NaN.

    `scores` names the tensor of a classifier's scores, if they are not its log-odds or else its outputs.
    """
    with np.errstate(all="ignore"), _blaming(name):
        return _read(model, name, missing, scores)


def unsupported_operators(model: onnx.ModelProto, name: str = "The ONNX model") -> list[str]:
    """The operators that the outputs need and emlopt does not know. `read_onnx` may still refuse a use of another."""
    with _blaming(name):
        return _unknown(_needed_nodes(spelled_out(model, name).graph))


def spelled_out(model: onnx.ModelProto, name: str) -> onnx.ModelProto:
    """The model, or a copy without local functions and sparse tensors."""
    sparse_constants = any(item.name == "sparse_value" for node in model.graph.node for item in node.attribute)
    if not (model.functions or model.graph.sparse_initializer or sparse_constants):
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    with _blaming(name):
        inline_functions(copy)
        graph = copy.graph
        constants = [item for node in graph.node for item in node.attribute if item.name == "sparse_value"]
        tensors = [*graph.sparse_initializer, *(item.sparse_tensor for item in constants)]
        require_at_most(sum(math.prod(checked_shape(t.dims)) for t in tensors), MOST_HELD_NUMBERS, "numbers in all")
        graph.initializer.extend(map(_densified, graph.sparse_initializer))
        graph.ClearField("sparse_initializer")
        for item in constants:
            item.CopyFrom(helper.make_attribute("value", _densified(item.sparse_tensor)))
    return copy


def _densified(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    array = np.zeros(tuple(sparse.dims), helper.tensor_dtype_to_np_dtype(sparse.values.data_type))
    if (values := _array(sparse.values)).size:
        # An index is a flat position, or a line with a position on each axis.
        indices = _array(sparse.indices)
        array[np.unravel_index(indices, array.shape) if indices.ndim == 1 else tuple(indices.T)] = values
    return numpy_helper.from_array(array, sparse.values.name)


def input_tensors(model: onnx.ModelProto, name: str = "The ONNX model") -> tuple[InputTensor, ...]:
    stored = {tensor.name for tensor in model.graph.initializer}
    with _blaming(name):
        return tuple(_input_tensor(value) for value in model.graph.input if value.name not in stored)


def pruned(model: onnx.ModelProto, name: str) -> onnx.ModelProto:
    """Only what is read. A runtime would also run the rest, which nothing has checked against the limits."""
    graph = model.graph
    with _blaming(name):
        nodes = _needed_nodes(graph)
        outputs = value_outputs(graph)
    used = {*outputs, *(key for node in nodes for key in node.input)}
    unused = {tensor.name for tensor in graph.initializer} - used
    kept = onnx.GraphProto(
        name="pruned",
        node=nodes,
        initializer=[tensor for tensor in graph.initializer if tensor.name in used],
        input=[value for value in graph.input if value.name not in unused],
        output=[value for value in graph.output if value.name in outputs],
    )
    return onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, graph=kept)


class _Interpreter:
    """Runs operators in order, and holds the value and the type of each tensor so far."""

    def __init__(
        self,
        model: onnx.ModelProto,
        nodes: Sequence[onnx.NodeProto],
        inputs: Sequence[InputTensor],
        outputs: Sequence[str],
        missing: Sequence[int],
    ) -> None:
        size = sum(math.prod(tensor.shape) for tensor in inputs)
        require_at_most(size, MOST_INPUTS, "inputs")
        self.builder = GraphBuilder(size)
        self._stored = {tensor.name: tensor for tensor in model.graph.initializer}
        self._values = _input_values(inputs, size, missing, any(node.op_type in COMPARING for node in nodes))
        self._types = {tensor.name: tensor.dtype for tensor in inputs}
        # The tensors that were rounded to 16 bits on their way from the inputs.
        self._halved = {tensor.name for tensor in inputs if _is_half(tensor.dtype)}
        self._opsets = opsets_of(model)
        self._held_numbers = 0
        # For each tensor, the types of the operators that read it.
        self._users = {key: {"output"} for key in outputs}
        for node in nodes:
            for key in node.input:
                self._users.setdefault(key, set()).add(node.op_type)

    def value_of(self, key: str) -> Tensor:
        if key not in self._values:
            if key not in self._stored:
                raise RefusalError(f"needs the extra output {key!r} of an operator. Write the model without it.")
            self._values[key] = _array(self._stored[key])
            self._types[key] = helper.tensor_dtype_to_np_dtype(self._stored[key].data_type)
        return self._values[key]

    def run(self, node: onnx.NodeProto) -> None:
        attributes = {attribute.name: _attribute(attribute) for attribute in node.attribute}
        arguments = [self.value_of(key) if key else None for key in node.input]
        require_understood(node, self._opsets, arguments)
        if node.op_type in COMPARING and node.op_type not in ("Imputer", "And", "Or", "Xor"):
            _require_exact_splits([self._values[key] for key in self._halved.intersection(node.input)])
        is_skipped = _only_feeds_one_hots(node, self._users) and isinstance(arguments[0], Symbolic)
        dtype = self._types[node.input[0]] if is_skipped else result_type(node, self._types)
        # An output with no name is left out.
        count = max(index for index, key in enumerate(node.output, 1) if key or node.op_type == "Split")
        call = Call(arguments, attributes, count, self._opsets[""], self.builder, dtype)
        result = OPERATORS["Identity" if is_skipped else node.op_type](call)
        results = [result] if isinstance(result, Symbolic | np.ndarray) else result
        self._store(node, [_as_held(tensor, call) for tensor in results], dtype)

    def _store(self, node: onnx.NodeProto, results: Sequence[Tensor], dtype: DType) -> None:
        self._values.update(zip(node.output, results, strict=False))
        self._types.update(dict.fromkeys(node.output, dtype))
        if isinstance(results[0], Symbolic) and (_is_half(dtype) or not self._halved.isdisjoint(node.input)):
            self._halved.update(node.output[: len(results)])
        self._held_numbers += sum(map(held_numbers, results))
        require_at_most(self._held_numbers, MOST_HELD_NUMBERS, "numbers in all")


def _read(model: onnx.ModelProto, name: str, missing: Sequence[int], score_name: str | None) -> Reading:
    inputs = input_tensors(model, name)
    outputs = value_outputs(model.graph)
    nodes = _needed_nodes(model.graph, [score_name] if score_name else [])
    _require_supported(nodes, outputs, name)
    interpreter = _Interpreter(model, nodes, inputs, outputs, missing)
    for node in nodes:
        with _blaming(f"{name} has an operator {node.op_type} ({node.name or node.output[0]}) that"):
            interpreter.run(node)
    builder = interpreter.builder
    output = joined([interpreter.value_of(key) for key in outputs])
    require_at_most(output.size, MOST_OUTPUTS, "outputs")
    if not builder.input_size or not output.size:
        raise ValueError("it has no inputs or no outputs")
    scores = _class_scores(interpreter, outputs, output, score_name)
    # One score is the lead of the second class over the first.
    scored: list[Tensor] = [output, np.zeros(int(scores.size == 1)), scores]
    return Reading(builder.finish(output), inputs, outputs, builder.finish(joined(scored)))


def _require_supported(nodes: list[onnx.NodeProto], outputs: Sequence[str], name: str) -> None:
    if unknown := _unknown(nodes):
        raise UnsupportedError(
            f"{name} uses {', '.join(unknown)}, which emlopt does not take. "
            "Build the model from the operators in docs/models.md."
        )
    used = {*outputs, *(key for node in nodes for key in node.input if key)}
    if any(node.op_type in CLASSIFIERS and node.output[0] in used for node in nodes):
        raise RefusalError("gives or computes with a predicted label. Export the classifier with its probabilities.")


def _class_scores(
    interpreter: _Interpreter, outputs: Sequence[str], output: Symbolic, score_name: str | None
) -> Symbolic:
    """The named tensor, or else the log-odds behind a lone output, or else the outputs themselves."""
    if score_name:
        return symbolic(interpreter.value_of(score_name))
    if len(outputs) != 1:
        return output
    if log_odds := symbolic(interpreter.value_of(outputs[0])).scores:
        return log_odds
    lead = binary_lead(interpreter.builder, output)
    return joined([np.zeros(1), lead]) if lead else output


def _as_held(tensor: Tensor, call: Call) -> Tensor:
    """Constants are rounded to the model's own type, since a Floor or a comparison may follow."""
    if any(isinstance(argument, Symbolic) for argument in call.inputs):
        is_whole = isinstance(tensor, Symbolic) and tensor.kind == "f" and call.dtype.kind in "biu"
        return replace(symbolic(tensor), kind=call.dtype.kind) if is_whole else tensor
    array = tensor.bias.reshape(tensor.shape) if isinstance(tensor, Symbolic) else tensor
    return widened(array.astype(call.dtype, copy=False))


def _is_half(dtype: DType) -> bool:
    return is_float(dtype) and dtype.itemsize == 2


def _require_exact_splits(halved: Sequence[Tensor]) -> None:
    """A trail knows no rounding to 16 bits, so the threshold that it gives an input would be off."""
    trails = [tensor.trail for tensor in halved if isinstance(tensor, Symbolic) and tensor.trail]
    if any((trail.source != NO_SOURCE).any() for trail in trails):
        raise RefusalError("splits on an input that is rounded to 16 bits. Export the model in float32.")


def _only_feeds_one_hots(node: onnx.NodeProto, users: dict[str, set[str]]) -> bool:
    """OneHotEncoder cuts a float to a whole number itself, so a cast that does so for it can be skipped."""
    to_whole = node.op_type == "Cast" and any(item.i == onnx.TensorProto.INT64 for item in node.attribute)
    return to_whole and users.get(node.output[0]) == {"OneHotEncoder"}


def _input_values(inputs: Sequence[InputTensor], size: int, missing: Sequence[int], exact: bool) -> dict[str, Tensor]:
    whole = Symbolic.of_node(0, (size,))
    gaps = np.isin(np.arange(size), missing)
    if exact:
        whole = replace(whole, trail=Trail.starting_at(np.arange(size)))
    if gaps.any():
        whole = symbolic(chosen(gaps, np.array(np.nan), whole))
    values: dict[str, Tensor] = {}
    start = 0
    for tensor in inputs:
        value = whole.taken(start + np.arange(math.prod(tensor.shape)).reshape(tensor.shape))
        value = value if is_float(tensor.dtype) else replace(value, kind=tensor.dtype.kind)
        values[tensor.name] = with_precision(value, tensor.dtype == np.float32) if exact else value
        start += value.size
    return values


@contextmanager
def _blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except RefusalError as refusal:
        raise UnsupportedError(f"{subject} {refusal}") from None
    except _MALFORMED as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(f"{subject} is malformed: {cause}. Export the model again.") from error


def _full_name(node: onnx.NodeProto) -> str:
    standard = node.domain in (*DEFAULT_DOMAINS, ML_DOMAIN)
    return str(node.op_type) if standard else f"{node.domain}.{node.op_type}"


def _unknown(nodes: list[onnx.NodeProto]) -> list[str]:
    return sorted({_full_name(node) for node in nodes} - OPERATORS.keys())


def _needed_nodes(graph: onnx.GraphProto, also: Sequence[str] = ()) -> list[onnx.NodeProto]:
    """The nodes that the outputs and the tensors `also` need, each after those that it needs."""
    require_at_most(len(graph.node), MOST_OPERATORS, "operators")
    given = {*(tensor.name for tensor in graph.initializer), *(value.name for value in graph.input)}
    nodes = list(graph.node)
    maker = {}
    for index, node in enumerate(nodes):
        for key in filter(None, node.output):
            if key in maker or key in given:
                raise ValueError(f"the tensor {key!r} is defined twice")
            maker[key] = index
    needs: nx.DiGraph[int] = nx.DiGraph()
    needs.add_node(len(nodes))
    pending = [(len(nodes), key) for key in (*value_outputs(graph), *also)]
    for user, key in pending:
        if key in maker:
            if maker[key] not in needs:
                pending += [(maker[key], needed) for needed in nodes[maker[key]].input if needed]
            needs.add_edge(maker[key], user)
        elif key not in given:
            raise ValueError(f"nothing defines the tensor {key!r}")
    try:
        return [nodes[index] for index in list(nx.lexicographical_topological_sort(needs))[:-1]]
    except nx.NetworkXUnfeasible:
        raise ValueError("its operators form a cycle") from None


def _input_tensor(value: onnx.ValueInfoProto) -> InputTensor:
    kind = value.type.tensor_type
    sizes = [dim.dim_value if dim.dim_value > 0 else None for dim in kind.shape.dim]
    if not kind.HasField("shape") or None in sizes[1:]:
        raise RefusalError(
            f"has an input {value.name!r} of unknown shape. Export it with every axis fixed but the batch axis."
        )
    dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
    if not is_float(dtype) and dtype.kind not in "biu":
        raise RefusalError(f"has an input {value.name!r} that is not numeric. Export it with numbers as inputs.")
    if is_tiny_float(dtype):
        raise RefusalError(f"has an input {value.name!r} of the type {dtype}. Export it with float32 inputs.")
    return InputTensor(value.name, checked_shape(size or 1 for size in sizes), dtype)


def _array(tensor: onnx.TensorProto) -> Constant:
    checked_shape(tensor.dims)
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ValueError(f"the external data of {tensor.name!r} is not loaded")
    return widened(numpy_helper.to_array(tensor))


def _attribute(attribute: onnx.AttributeProto) -> Any:
    if attribute.name.startswith("nodes_"):
        require_at_most(
            len(attribute.ints) + len(attribute.floats) + len(attribute.strings), MOST_TREE_NODES, "tree nodes"
        )
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return _array(value)
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [item.decode() for item in value]
    return value.decode() if isinstance(value, bytes) else value
