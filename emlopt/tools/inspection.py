"""`emlopt.inspect`: what emlopt makes of a trained model, and how large its encoding is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import onnx

from emlopt.bounds.crown import Interval
from emlopt.encode.neuron_obbt import tight_bounds
from emlopt.graph.batch import Batch
from emlopt.graph.forest import LEAF, reachable
from emlopt.graph.nodes import Node, Relu, Trees, kind_of
from emlopt.graph.onnx.reader import input_tensors, unsupported_operators
from emlopt.importers.onnx.files import FileSource
from emlopt.importers.source import Request, source_of
from emlopt.importers.trained import TrainedModel, load_model
from emlopt.modeling.predictor.entries import suggestion
from emlopt.modeling.requirements import LARGEST_BOUND
from emlopt.modeling.writer.standalone import Style, book_with_margins, encode_alone
from emlopt.pickling import outcome
from emlopt.solvers.arrays import Bools
from emlopt.solvers.errors import EmloptError, InputError
from emlopt.text import Printed, printable

if TYPE_CHECKING:
    from emlopt.plots import Picture

Bounds: TypeAlias = Sequence[float] | Mapping[Any, Sequence[float]]
_MOST_RANGES_SHOWN = 20
_TYPE_NAMES = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()} | {
    onnx.TensorProto.FLOAT: "float32",
    onnx.TensorProto.DOUBLE: "float64",
}


@dataclass(frozen=True)
class TensorSummary:
    """An input or output as the ONNX graph declares it. An axis of no fixed size is None."""

    name: str
    shape: tuple[int | None, ...] | None
    type: str

    def __str__(self) -> str:
        shape = "" if self.shape is None else f" [{', '.join(str(size or '?') for size in self.shape)}]"
        return f"{self.name}: {self.type}{shape}"


@dataclass(frozen=True)
class NodeSummary:
    """A node of the IR. `unstable` and `reachable_leaves` need bounds."""

    kind: str
    size: int
    parents: tuple[int, ...]
    trees: int | None = None
    leaves: int | None = None
    unstable: int | None = None
    reachable_leaves: int | None = None

    @property
    def detail(self) -> str:
        counts = {
            "trees": self.trees,
            "leaves": self.leaves,
            "reachable": self.reachable_leaves,
            "unstable": self.unstable,
        }
        return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count is not None)


@dataclass(frozen=True)
class EncodingSize:
    """What `formulate` writes for one row, apart from the inputs, the outputs and the pins on the inputs' bounds.

    Attributes:
        output_ranges: Bounds that hold on the whole box. They need not be attained.
        error_bound: How far the pieces of smooth functions can put an output from the prediction.
    """

    continuous: int
    binaries: int
    constraints: int
    nonzeros: int
    output_ranges: tuple[tuple[float, float], ...]
    error_bound: float


@outcome(inputs=TensorSummary, outputs=TensorSummary, nodes=NodeSummary, encoding=EncodingSize)
@dataclass(frozen=True)
class Inspection(Printed):
    """What `inspect` found. A model with a `refusal` has no nodes; `encoding` needs bounds."""

    name: str
    inputs: tuple[TensorSummary, ...]
    outputs: tuple[TensorSummary, ...]
    nodes: tuple[NodeSummary, ...] = ()
    unsupported: tuple[str, ...] = ()
    refusal: str | None = None
    encoding: EncodingSize | None = None

    def __str__(self) -> str:
        lines = [self.name, "", "Inputs", *(f"  {tensor}" for tensor in self.inputs)]
        lines += ["Outputs", *(f"  {tensor}" for tensor in self.outputs), ""]
        if self.refusal is not None:
            lines += ["Unsupported", *(f"  operator {name}" for name in self.unsupported), f"  {self.refusal}"]
        else:
            lines += ["Graph", f"  {'node':>4}  {'kind':<10}{'size':>7}  parents"]
            for index, node in enumerate(self.nodes):
                parents = ", ".join(map(str, node.parents)) or "-"
                lines.append(f"  {index:>4}  {node.kind:<10}{node.size:>7,}  {parents:<10} {node.detail}".rstrip())
            lines += ["", *self._encoding_lines()]
        return "\n".join(map(printable, lines))

    def to_dict(self) -> dict[str, Any]:
        """The fields, for JSON."""
        return asdict(self)

    def plot(self) -> "Picture":
        """The graph."""
        from emlopt.plots import plot_graph

        return plot_graph(self)

    def _encoding_lines(self) -> list[str]:
        if (size := self.encoding) is None:
            return ["Everything is supported. Give bounds on the inputs to see the size of the encoding."]
        lines = [
            "Encoding of one row",
            f"  continuous variables {size.continuous:>11,}",
            f"  binaries             {size.binaries:>11,}",
            f"  constraints          {size.constraints:>11,}",
            f"  nonzeros             {size.nonzeros:>11,}",
            f"  error bound          {size.error_bound:>11.3g}" + ("" if size.error_bound else " (exact)"),
        ]
        shown = size.output_ranges[:_MOST_RANGES_SHOWN]
        lines += [f"  output {i} is within [{low:.6g}, {high:.6g}]" for i, (low, high) in enumerate(shown)]
        hidden = len(size.output_ranges) - len(shown)
        return lines + [f"  and {hidden:,} more outputs"] * bool(hidden)


def inspect(
    model_or_path: object, bounds: Bounds | None = None, inputs: int | Sequence[Any] | None = None
) -> Inspection:
    """Describe a model: its inputs, its outputs, its graph, and with bounds the size of its encoding.

    A graph that emlopt does not take is described too, with a `refusal`. What gives no ONNX graph at all raises.

    Args:
        model_or_path: Any model that `Predictor` takes.
        bounds: `(low, high)` for all inputs, or a dict of such pairs. A key is a name, an entry such as "x[3]", a
            position in the flat input, or `...` for the rest. Every label of a category may be chosen.
        inputs: For a torch module, the number of its inputs, or their shape as in `Predictor`'s `input_shape`.
    """
    count, shape = (int(inputs), None) if isinstance(inputs, Integral | int) else (0, inputs)
    request = Request(model_or_path, count, shape)
    try:
        trained = load_model(model_or_path, count, shape).refreshed()
    except EmloptError as refusal:
        return _refused(request, refusal)
    found = replace(_outline(trained.name, trained.export.model), nodes=tuple(map(_summary, trained.graph.nodes)))
    return found if bounds is None else _with_encoding(found, trained, bounds)


def _refused(request: Request, refusal: EmloptError) -> Inspection:
    source, model = source_of(request), request.model
    if not isinstance(model, onnx.ModelProto):
        model = source.load() if isinstance(source, FileSource) else source.export().model
    if not model.graph.output:
        raise refusal
    try:
        unknown = tuple(unsupported_operators(model, source.name))
    except EmloptError:
        # The graph is too broken to walk, which the refusal says already.
        unknown = ()
    return replace(_outline(source.name, model), unsupported=unknown, refusal=str(refusal))


def _outline(name: str, model: onnx.ModelProto) -> Inspection:
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = tuple(_declared(value) for value in model.graph.input if value.name not in stored)
    return Inspection(name, inputs, tuple(map(_declared, model.graph.output)))


def _declared(value: onnx.ValueInfoProto) -> TensorSummary:
    """Unlike `input_tensors` it refuses nothing, so that an input of strings can be shown."""
    tensor, kind = value.type.tensor_type, value.type.WhichOneof("value") or "undefined"
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
    element = _TYPE_NAMES.get(tensor.elem_type, "undefined") if kind == "tensor_type" else kind.removesuffix("_type")
    return TensorSummary(str(value.name), shape if tensor.HasField("shape") else None, element)


def _summary(node: Node) -> NodeSummary:
    summary = NodeSummary(kind_of(node), int(node.size), tuple(map(int, node.parents)))
    return replace(summary, trees=node.tree_count, leaves=node.leaf_count) if isinstance(node, Trees) else summary


def _with_encoding(found: Inspection, trained: TrainedModel, bounds: Bounds) -> Inspection:
    graph, (box, integer) = trained.graph, _box(trained, bounds)
    each, outputs = np.arange(graph.input_size), graph.input_size + np.arange(graph.output_size)[None]
    batch = Batch(graph, np.zeros((1, len(each))), each, each, np.ones((1, len(each))), each[None], outputs)
    free = np.full(outputs.shape, np.inf)
    ranges = tight_bounds(batch, box.lower, box.upper)
    book = book_with_margins(batch, {}, {})
    builder, errors = encode_alone(batch, box, integer, Interval(-free, free), Style(), book, ranges)
    program = builder.build()

    nodes = list(found.nodes)
    for index, node in enumerate(graph.nodes):
        if isinstance(node, Relu):
            before = ranges[node.parents[0]]
            nodes[index] = replace(nodes[index], unstable=int(((before.lower < 0) & (before.upper > 0)).sum()))
        elif isinstance(node, Trees):
            before = ranges[node.parents[0]]
            kept = reachable(node.forest, np.ascontiguousarray(before.lower), np.ascontiguousarray(before.upper))[1]
            nodes[index] = replace(nodes[index], reachable_leaves=int((node.forest.feature[kept] == LEAF).sum()))

    last, low, high = graph.affine(len(nodes) - 1), ranges[-1].lower[0], ranges[-1].upper[0]
    if 0 in last.parents:
        # `tight_bounds` holds at zero the inputs that go straight to the outputs.
        weight, straight = last.weights[last.parents.index(0)], ~batch.nonlinear
        middle, radius = weight @ (box.middle[0] * straight), abs(weight) @ (box.radius[0] * straight)
        low, high = low + middle - radius, high + middle + radius
    if not np.isfinite([*low, *high, errors.max()]).all():
        raise InputError(f"{trained.name} overflows within these bounds. Give narrower bounds.")
    added = program.integer[builder.base.size :]
    counts = int((~added).sum()), int(added.sum()), program.matrix.shape[0], int(program.matrix.nnz)
    size = EncodingSize(*counts, tuple(zip(low.tolist(), high.tolist(), strict=True)), float(errors.max()))
    return replace(found, nodes=tuple(nodes), encoding=size)


def _box(trained: TrainedModel, bounds: Bounds) -> tuple[Interval, Bools]:
    """The bounds of the graph's inputs as one row, and which of them are whole numbers."""
    parts = trained.input_names or (("input", trained.width),)
    labels = [name if width == 1 else f"{name}[{i}]" for name, width in parts for i in range(width)]
    places: dict[str, slice] = {}
    start = 0
    for name, width in parts:
        places[name], start = slice(start, start + width), start + width
    places = {label: slice(i, i + 1) for i, label in enumerate(labels)} | places

    tensors, size = input_tensors(trained.export.model), trained.graph.input_size
    integer = np.concatenate([np.full(math.prod(tensor.shape), tensor.dtype.kind in "biu") for tensor in tensors])
    ends = np.tile([-np.inf, np.inf], (size, 1))
    given = dict(bounds) if isinstance(bounds, Mapping) else {...: bounds}
    if ... in given:
        ends[:] = _pair(given.pop(...), "all inputs")
    # The widest first, so that the bounds of one entry win over those of its tensor.
    named = [(_place(key, places, trained), _pair(pair, f"the input {key!r}")) for key, pair in given.items()]
    for place, pair in sorted(named, key=lambda item: item[0].start - item[0].stop):
        ends[place] = pair
    ends[trained.width :], integer[trained.width :] = (0.0, 1.0), True
    for category in trained.export.categories:
        ends[category.column] = min(category.numbers), max(category.numbers)
    ends[~trained.graph.reads()] = 0.0

    for position in np.flatnonzero((np.abs(ends) > LARGEST_BOUND).any(axis=1)):
        raise InputError(
            f"The input {labels[position]!r} (position {position}) is unbounded. "
            f"Give it, or all inputs, a lower and an upper bound within {LARGEST_BOUND:g}."
        )
    lower, upper = np.where(integer, [np.ceil(ends[:, 0]), np.floor(ends[:, 1])], ends.T)
    for position in np.flatnonzero(lower > upper):
        raise InputError(f"The input {labels[position]!r} is an integer, and its bounds hold none. Widen them.")
    return Interval(lower[None], upper[None]), integer


def _place(key: object, places: dict[str, slice], trained: TrainedModel) -> slice:
    if isinstance(key, str) and key in places:
        return places[key]
    try:
        position = int(str(key))
    except ValueError:
        raise InputError(f"{trained.name} has no input {key!r}. {suggestion(key, list(places))}") from None
    if not 0 <= position < trained.width:
        raise InputError(f"{trained.name} has no input at position {position}. Give 0 to {trained.width - 1}.")
    return slice(position, position + 1)


def _pair(pair: Any, what: str) -> tuple[float, float]:
    try:
        low, high = map(float, [pair] if isinstance(pair, str | bytes) else pair)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"The bounds of {what} are {pair!r:.80}. Give two numbers, low and high.") from None
    if math.isnan(low) or math.isnan(high):
        raise InputError(f"A bound of {what} is NaN. Give two numbers, low and high.")
    if low > high:
        raise InputError(f"The bounds of {what} are crossed: {low:g} is above {high:g}. Give the lower one first.")
    return low, high
