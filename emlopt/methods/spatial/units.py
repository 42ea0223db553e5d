"""Collecting the units of a circuit in any order, and sorting them into one."""

from dataclasses import dataclass
from typing import assert_never

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import breadth_first_order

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

# Pricing a budget into a bound takes time in the square of the decisions.
MOST_BUDGETS, MOST_BUDGETED = 4, 32


@dataclass(frozen=True, eq=False)
class Wired:
    circuit: Circuit
    # The unit of each of the program's columns.
    units: Ints


class Units:
    """Units by number, in any order. The program's columns are the first numbers."""

    def __init__(self, columns: int) -> None:
        self.count = self.columns = columns
        self.groups: list[tuple[Ints, Ints, Ints, Linear]] = []
        # For each node of trees: its forest, and for each row the numbers of its features and of its outputs.
        self.trees: list[tuple[Forest, Ints, Ints]] = []

    def define(self, numbers: Ints, kind: int | Ints, step: Ints | int, arguments: Linear) -> None:
        self.groups.append((numbers, np.full(len(numbers), kind), np.full(len(numbers), step), arguments))

    def add(self, kind: int | Ints, step: Ints | int, arguments: Linear) -> Ints:
        numbers, self.count = self.count + np.arange(len(arguments)), self.count + len(arguments)
        self.define(numbers, kind, step, arguments)
        return numbers

    def multiply(self, step: Ints, left: Ints, right: Ints) -> Linear:
        kinds = np.where(left == right, int(Curve.square), PRODUCT)
        return Linear.of(self.add(kinds, step, Linear.of(left) + Linear.of(right) * (left != right)))

    def _add_trees(self, node: Trees, step: Ints, features: Linear) -> Linear:
        features.matrix.eliminate_zeros()
        plain = features.is_column() & (
            np.append(features.matrix.indices, 0)[features.matrix.indptr[:-1]] < self.columns
        )
        numbers, each = np.empty(len(features), dtype=np.int64), np.repeat(step, len(features) // len(step))
        numbers[plain], numbers[~plain] = (
            features[plain].matrix.indices,
            self.add(LINEAR, each[~plain], features[~plain]),
        )
        outputs = self.add(TREES, np.repeat(step, node.size), Linear.fixed(np.zeros(len(step) * node.size)))
        self.trees.append((node.forest, numbers.reshape(len(step), -1), outputs.reshape(len(step), -1)))
        return Linear.of(outputs)

    def add_batch(self, batch: Batch, step: Ints) -> None:
        values: list[Linear] = []
        for node in batch.graph.nodes:
            own = np.repeat(step, node.size)
            match node:
                case Input():
                    values.append(input_expressions(batch))
                case Affine():
                    values.append(affine_expressions(node, values, len(batch)))
                case Relu() | Smooth():
                    kind = RELU if isinstance(node, Relu) else int(node.curve)
                    values.append(Linear.of(self.add(kind, own, values[node.parents[0]])))
                case Product():
                    values.append(self.multiply(own, *(self.add(LINEAR, own, values[p]) for p in node.parents)))
                case Trees():
                    values.append(self._add_trees(node, step, values[node.parents[0]]))
                case _:
                    assert_never(node)
        self.define(batch.outputs.ravel(), LINEAR, np.repeat(step, batch.graph.output_size), values[-1])

    def add_computed(self, original: Program, products: Ints, batches: list[Batch], order: Order) -> None:
        """The columns that models, products and equations give."""
        step, (product, left, right), (row, column) = order.step, products.T, order.definitions.T
        for batch in batches:
            self.add_batch(batch, step[batch.outputs[:, 0]])
        self.define(product, LINEAR, step[product], self.multiply(step[product], left, right))
        if len(row):
            self.define(column, LINEAR, step[column], solved_for(original.matrix, row, column, original.row_lower[row]))

    def finish(self, program: Program, rows: Ints, costs: Linear, step: int) -> Wired:
        """The circuit, with these rows and the program's bounds as its constraints, and the costs as its last units."""
        constraints = self.add(LINEAR, step, Linear(program.matrix[rows], np.zeros(len(rows))))
        self.add(LINEAR, step, costs)
        least, most = np.full(self.count, -np.inf), np.full(self.count, np.inf)
        least[: program.size], most[: program.size] = program.lower, program.upper
        least[constraints], most[constraints] = program.row_lower[rows], program.row_upper[rows]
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
    numbers, kind, step = (np.concatenate([group[i] for group in units.groups]) for i in range(3))
    order = np.argsort(step, kind="stable")
    numbers, kind, position = numbers[order], kind[order], np.argsort(numbers[order])
    matrix = csr_array(vstack([arguments.widened(units.count) for *_, arguments in units.groups], format="csr"))[order]
    matrix.eliminate_zeros()
    bias = np.concatenate([arguments.constant for *_, arguments in units.groups])[order]
    first, source = matrix.indptr.astype(np.int64), position[matrix.indices]
    decisions, bent = int((kind == DECISION).sum()), np.flatnonzero(kind >= RELU)
    # One more vertex, which leads to every nonlinear unit.
    blocks, features = _blocks(units, position)
    block_of = np.where(kind == TREES, np.searchsorted(blocks[:, 4], np.arange(units.count), side="right") - 1, -1)
    edges = np.concatenate([source, bent, features])
    needs = csr_array((np.ones(len(edges)), edges, np.append(first, len(edges))), (units.count + 1,) * 2)
    nonlinear = np.isin(np.arange(decisions), breadth_first_order(needs, units.count, return_predecessors=False))
    circuit = Circuit(
        decisions,
        kind,
        first,
        source,
        matrix.data,
        bias,
        least[numbers],
        most[numbers],
        np.zeros(units.count),
        np.zeros(units.count),
        integer[numbers[:decisions]],
        nonlinear,
        _budgets(
            csr_array((matrix.data, source, first), matrix.shape), least[numbers] - bias, most[numbers] - bias, kind
        ),
        grown_together([forest for forest, _, _ in units.trees]),
        blocks,
        features,
        block_of,
    )
    return Wired(circuit, position[: len(integer)])


def _blocks(units: Units, position: Ints) -> tuple[Ints, Ints]:
    blocks, features, root = [], [np.empty(0, dtype=np.int64)], 0
    for forest, own_features, own_outputs in units.trees:
        for line, outputs in zip(position[own_features], position[own_outputs], strict=True):
            blocks.append((root, root + len(forest.end), sum(map(len, features)), len(line), outputs[0], len(outputs)))
            features.append(line)
        root += len(forest.end)
    return np.array(sorted(blocks, key=lambda block: block[4]), dtype=np.int64).reshape(-1, 6), np.concatenate(features)


def _budgets(matrix: csr_array, least: Floats, most: Floats, kind: Ints) -> Floats:
    decisions, lengths = int((kind == DECISION).sum()), np.diff(matrix.indptr)
    own = matrix[:, :decisions]
    rows = np.flatnonzero((kind == LINEAR) & (lengths > 1) & (np.diff(own.indptr) == lengths))
    sides = [(rows[np.isfinite(end[rows])], sign, end) for sign, end in ((1.0, most), (-1.0, least))]
    if decisions > MOST_BUDGETED:
        return np.empty((0, decisions + 1))
    lines = np.vstack([sign * np.column_stack([own[chosen].toarray(), end[chosen]]) for chosen, sign, end in sides])
    lines[:, -1] += 1e-9 * np.abs(lines).max(axis=1)
    return np.ascontiguousarray(lines[:MOST_BUDGETS])
