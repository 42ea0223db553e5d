"""Building a circuit, the factorable form of a problem: each unit is one elementary function of earlier units.

A relaxation of each unit then gives one of the whole (McCormick, 1976, "Computability of global solutions to factorable
nonconvex programs: Part I"). Units are collected in any order, each with its step in the causal order, and are then
sorted by step.
"""

from dataclasses import dataclass
from typing import NamedTuple, assert_never

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import breadth_first_order

from emlopt import tolerances, tuning
from emlopt.encode.expressions import affine_expressions, input_expressions
from emlopt.graph.batch import Batch
from emlopt.graph.curves import Curve
from emlopt.graph.forest import Forest, grown_together
from emlopt.graph.nodes import Affine, Input, Product, Relu, Smooth, Trees
from emlopt.methods.spatial.circuit import DECISION, LINEAR, PRODUCT, RELU, TREES, Circuit
from emlopt.presolve.ordering import Order
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.program import Program


@dataclass(frozen=True, eq=False)
class Wired:
    circuit: Circuit
    # The unit of each of the program's columns.
    units: Ints


class _Group(NamedTuple):
    """Units that were defined together, with one entry of each field a unit."""

    numbers: Ints
    kind: Ints
    step: Ints
    arguments: Linear


class _TreeNode(NamedTuple):
    """A node of trees, with the numbers of its features and of its outputs, one line an evaluation."""

    forest: Forest
    features: Ints
    outputs: Ints


class _TreeBlock(NamedTuple):
    """A line of `Circuit.blocks`."""

    first_node: int
    end_node: int
    first_feature: int
    feature_count: int
    first_output: int
    output_count: int


class Units:
    """Units by number, in any order. The program's columns are the first numbers."""

    def __init__(self, columns: int) -> None:
        self.columns = columns
        self.count = columns
        self.groups: list[_Group] = []
        self.trees: list[_TreeNode] = []

    def define(self, numbers: Ints, kind: int | Ints, step: Ints | int, arguments: Linear) -> None:
        self.groups.append(_Group(numbers, np.full(len(numbers), kind), np.full(len(numbers), step), arguments))

    def add(self, kind: int | Ints, step: Ints | int, arguments: Linear) -> Ints:
        numbers = self.count + np.arange(len(arguments))
        self.count += len(arguments)
        self.define(numbers, kind, step, arguments)
        return numbers

    def multiply(self, step: Ints, left: Ints, right: Ints) -> Linear:
        kinds = np.where(left == right, int(Curve.square), PRODUCT)
        return Linear.of(self.add(kinds, step, Linear.of(left) + Linear.of(right) * (left != right)))

    def _add_trees(self, node: Trees, step: Ints, features: Linear) -> Linear:
        features.matrix.eliminate_zeros()
        first_source = np.append(features.matrix.indices, 0)[features.matrix.indptr[:-1]]
        plain = features.is_column() & (first_source < self.columns)
        feature_step = np.repeat(step, len(features) // len(step))
        numbers = np.empty(len(features), dtype=np.int64)
        numbers[plain] = features[plain].matrix.indices
        numbers[~plain] = self.add(LINEAR, feature_step[~plain], features[~plain])
        outputs = self.add(TREES, np.repeat(step, node.size), Linear.fixed(np.zeros(len(step) * node.size)))
        self.trees.append(_TreeNode(node.forest, numbers.reshape(len(step), -1), outputs.reshape(len(step), -1)))
        return Linear.of(outputs)

    def add_batch(self, batch: Batch, step: Ints) -> None:
        values: list[Linear] = []
        for node in batch.graph.nodes:
            node_step = np.repeat(step, node.size)
            match node:
                case Input():
                    values.append(input_expressions(batch))
                case Affine():
                    values.append(affine_expressions(node, values, len(batch)))
                case Relu() | Smooth():
                    kind = RELU if isinstance(node, Relu) else int(node.curve)
                    values.append(Linear.of(self.add(kind, node_step, values[node.parents[0]])))
                case Product():
                    left, right = (self.add(LINEAR, node_step, values[parent]) for parent in node.parents)
                    values.append(self.multiply(node_step, left, right))
                case Trees():
                    values.append(self._add_trees(node, step, values[node.parents[0]]))
                case _:
                    assert_never(node)
        self.define(batch.outputs.ravel(), LINEAR, np.repeat(step, batch.graph.output_size), values[-1])

    def add_computed(self, original: Program, products: Ints, batches: list[Batch], order: Order) -> None:
        """The columns that models, products and equations give."""
        step = order.step
        product, left, right = products.T
        row, column = order.definitions.T
        for batch in batches:
            self.add_batch(batch, step[batch.outputs[:, 0]])
        self.define(product, LINEAR, step[product], self.multiply(step[product], left, right))
        if len(row):
            self.define(column, LINEAR, step[column], solved_for(original.matrix, row, column, original.row_lower[row]))

    def finish(self, program: Program, rows: Ints, costs: Linear, step: int) -> Wired:
        """The circuit, with these rows and the program's bounds as its constraints, and the costs as its last units."""
        constraints = self.add(LINEAR, step, Linear(program.matrix[rows], np.zeros(len(rows))))
        self.add(LINEAR, step, costs)
        least = np.full(self.count, -np.inf)
        least[: program.size] = program.lower
        least[constraints] = program.row_lower[rows]
        most = np.full(self.count, np.inf)
        most[: program.size] = program.upper
        most[constraints] = program.row_upper[rows]
        return _sorted(self, least, most, program.integer)


def solved_for(matrix: csr_array, row: Ints, column: Ints, sides: Floats) -> Linear:
    """Each column, if its row equals its side."""
    if not len(row):
        return Linear.fixed(sides)
    solved = Linear(matrix[row], -sides) * (-1 / matrix[row, column])
    others = solved.matrix.tocoo()
    others.data[others.col == column[others.row]] = 0.0
    return Linear(csr_array(others), solved.constant)


def _sorted(units: Units, least: Floats, most: Floats, integer: Bools) -> Wired:
    groups = units.groups
    order = np.argsort(np.concatenate([group.step for group in groups]), kind="stable")
    numbers = np.concatenate([group.numbers for group in groups])[order]
    kind = np.concatenate([group.kind for group in groups])[order]
    bias = np.concatenate([group.arguments.constant for group in groups])[order]
    matrix = csr_array(vstack([group.arguments.widened(units.count) for group in groups], format="csr"))[order]
    matrix.eliminate_zeros()
    position = np.argsort(numbers)
    first = matrix.indptr.astype(np.int64)
    source = position[matrix.indices]
    decisions = int((kind == DECISION).sum())
    blocks, features = _tree_blocks(units, position)
    first_outputs = np.array([block.first_output for block in blocks], dtype=np.int64)
    # One more vertex leads to every nonlinear unit, so a search from it finds the decisions that they depend on.
    edges = np.concatenate([source, np.flatnonzero(kind >= RELU), features])
    needs = csr_array((np.ones(len(edges)), edges, np.append(first, len(edges))), (units.count + 1,) * 2)
    reached = breadth_first_order(needs, units.count, return_predecessors=False)
    weights = csr_array((matrix.data, source, first), matrix.shape)
    circuit = Circuit(
        decisions=decisions,
        kind=kind,
        first=first,
        source=source,
        weight=matrix.data,
        bias=bias,
        least=least[numbers],
        most=most[numbers],
        slack=np.zeros(units.count),
        width=np.zeros(units.count),
        integer=integer[numbers[:decisions]],
        nonlinear=np.isin(np.arange(decisions), reached),
        budgets=_budgets(weights, least[numbers] - bias, most[numbers] - bias, kind),
        forest=grown_together([node.forest for node in units.trees]),
        blocks=np.array(blocks, dtype=np.int64).reshape(-1, len(_TreeBlock._fields)),
        features=features,
        block_of=np.where(kind == TREES, np.searchsorted(first_outputs, np.arange(units.count), side="right") - 1, -1),
    )
    return Wired(circuit, position[: len(integer)])


def _tree_blocks(units: Units, position: Ints) -> tuple[list[_TreeBlock], Ints]:
    """A block for each evaluation of each node of trees, in the order of the circuit, and the units of the features."""
    blocks = []
    all_features = [np.empty(0, dtype=np.int64)]
    first_node = 0
    first_feature = 0
    for node in units.trees:
        end_node = first_node + len(node.forest.end)
        for features, outputs in zip(position[node.features], position[node.outputs], strict=True):
            blocks.append(_TreeBlock(first_node, end_node, first_feature, len(features), outputs[0], len(outputs)))
            all_features.append(features)
            first_feature += len(features)
        first_node = end_node
    return sorted(blocks, key=lambda block: block.first_output), np.concatenate(all_features)


def _budgets(matrix: csr_array, least: Floats, most: Floats, kind: Ints) -> Floats:
    decisions = int((kind == DECISION).sum())
    lengths = np.diff(matrix.indptr)
    on_decisions = matrix[:, :decisions]
    rows = np.flatnonzero((kind == LINEAR) & (lengths > 1) & (np.diff(on_decisions.indptr) == lengths))
    if decisions > tuning.CIRCUIT_MOST_BUDGETED_DECISIONS:
        return np.empty((0, decisions + 1))
    sides = []
    for sign, end in ((1.0, most), (-1.0, least)):
        limited = rows[np.isfinite(end[rows])]
        sides.append(sign * np.column_stack([on_decisions[limited].toarray(), end[limited]]))
    lines = np.vstack(sides)
    lines[:, -1] += tolerances.CIRCUIT_BUDGET_SLACK * np.abs(lines).max(axis=1)
    return np.ascontiguousarray(lines[: tuning.CIRCUIT_MOST_BUDGETS])
