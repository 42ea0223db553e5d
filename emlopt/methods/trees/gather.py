"""A program and its batches -> a grid, if the cost is a sum of trees and the rows concern only their inputs."""

from dataclasses import dataclass, replace

import numpy as np

from emlopt import tuning
from emlopt.bounds.crown import Interval, node_bounds
from emlopt.bounds.linearity import has_exact_jumps
from emlopt.encode.thresholds import column_thresholds
from emlopt.encode.trees import tree_numbers
from emlopt.graph.batch import Batch
from emlopt.graph.forest import LEAF, reachable
from emlopt.graph.nodes import Trees
from emlopt.graph.splits import plain_features
from emlopt.graph.tensor import dense
from emlopt.methods.trees.grid import Grid, lay_out
from emlopt.solvers.arrays import Floats, Ints, run_starts
from emlopt.solvers.program.links import output_columns
from emlopt.solvers.program.program import Program


@dataclass(frozen=True, eq=False)
class Gathered:
    grid: Grid
    # The program's columns that are the grid's, and the constant of its cost.
    columns: Ints
    offset: float


@dataclass(frozen=True, eq=False)
class _Nodes:
    """In preorder. A leaf's column is -1, and a `sign` is negative where the left child has the higher values."""

    end: Ints
    column: Ints
    below: Floats
    above: Floats
    sign: Floats
    value: Floats


def gather(original: Program, presolved: Program, batches: list[Batch]) -> Gathered | None:
    outputs = output_columns(batches)
    columns = np.setdiff1d(np.arange(original.size), outputs)
    constrained = np.isfinite(original.lower) | np.isfinite(original.upper)
    for used in (original.matrix.indices, *(batch.inputs for batch in batches)):
        constrained[used] = True
    idle = ~np.isin(columns, np.concatenate([original.matrix.indices, *(b.inputs[:, b.read].ravel() for b in batches)]))
    columns = columns[~idle | (original.cost[columns] != 0)]
    if (
        len(original.products)
        or constrained[outputs].any()
        or len(columns) > tuning.TREE_SEARCH_MOST_COLUMNS
        or len(original.row_lower) > tuning.TREE_SEARCH_MOST_ROWS
        or np.isinf(presolved.upper - presolved.lower)[columns].any()
        or not all(map(_is_sum_of_trees, batches))
        or sum(len(batch) * batch.tree_nodes for batch in batches) > tuning.TREE_SEARCH_MOST_NODES
    ):
        return None
    parts: list[_Nodes] = []
    offset = original.offset
    for batch in batches:
        last = batch.graph.affine(len(batch.graph.nodes) - 1)
        offset += float((original.cost[batch.outputs] @ last.bias).sum())
        for parent, weight in zip(last.parents, last.weights, strict=True):
            part = _nodes(batch, parent, original.cost[batch.outputs] @ dense(weight), presolved)
            parts.append(replace(part, end=part.end + sum(len(earlier.end) for earlier in parts)))
    nodes = _Nodes(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])))
    grid = _grid(
        replace(nodes, column=np.where(nodes.column < 0, -1, columns.searchsorted(nodes.column))), presolved, columns
    )
    return grid and Gathered(grid, columns, offset)


def _is_sum_of_trees(batch: Batch) -> bool:
    nodes = batch.graph.nodes
    trees = [nodes[parent] for parent in nodes[-1].parents]
    direct = all(isinstance(node, Trees) and set(nodes[node.parents[0]].parents) <= {0} for node in trees)
    return bool(trees) and direct and has_exact_jumps(batch)


def _nodes(batch: Batch, index: int, weights: Floats, program: Program) -> _Nodes:
    node = batch.graph.nodes[index]
    assert isinstance(node, Trees)
    box = Interval(*(np.where(batch.read, end[batch.inputs], 0.0) for end in (program.lower, program.upper)))
    features = node_bounds(replace(batch, graph=batch.graph.ending_at(node.parents[0])), box)[-1]
    row, original, end = reachable(node.forest, features.lower, features.upper)
    feature = node.forest.feature[original]
    (source, sign) = plain_features(batch.graph, node)
    inner = np.flatnonzero(feature != LEAF)
    term_at = np.zeros(batch.graph.input_size, dtype=np.int64)
    term_at[batch.term_position] = np.arange(len(batch.term_position))
    keys = (row * len(source) + feature)[inner] + 1j * node.forest.threshold[original[inner]]
    keys, split = np.unique(keys, return_inverse=True)
    split_row, split_feature = np.divmod(keys.real.astype(np.int64), len(source))
    term = term_at[source[split_feature]]
    columns = batch.inputs[split_row, batch.term_decision[term]]
    factor = batch.coefficients[split_row, term] * sign[split_feature]
    offset = batch.offset[split_row, source[split_feature]] * sign[split_feature]
    column = np.full(len(end), -1)
    sides = np.zeros((3, len(end)))
    column[inner] = columns[split]
    sides[:, inner] = np.array(
        [*column_thresholds(offset, factor, program.integer[columns], keys.imag.copy()), factor]
    )[:, split]
    value = node.forest.leaf_values(node.size)[original].multiply(weights[row]).sum(axis=1)
    below, above, signs = sides
    return _Nodes(end, column, below, above, signs, value)


def _grid(nodes: _Nodes, program: Program, columns: Ints) -> Grid | None:
    count = len(columns)
    inner = np.flatnonzero(nodes.column >= 0)
    tree = tree_numbers(nodes.end)
    cuts, first, number = np.unique(
        nodes.column[inner] + 1j * nodes.below[inner], return_index=True, return_inverse=True
    )
    owner = cuts.real.astype(np.int64)
    first_bin = np.searchsorted(owner, np.arange(count + 1)) + np.arange(count + 1)
    bin_lower, bin_upper = np.empty((2, first_bin[-1]))
    after = np.arange(len(cuts)) + owner + 1
    bin_lower[first_bin[:-1]] = program.lower[columns]
    bin_upper[first_bin[1:] - 1] = program.upper[columns]
    bin_lower[after] = nodes.above[inner[first]]
    bin_upper[after - 1] = cuts.imag
    cut = np.zeros(len(tree), dtype=np.int64)
    cut[inner] = after[number]

    roots = np.flatnonzero(run_starts(tree))
    trees = int(tree[-1]) + 1
    stride = int(first_bin[-1]) + 1
    keys, pair = np.unique(nodes.column[inner] * trees + tree[inner], return_inverse=True)
    pair_column, pair_tree = np.divmod(keys, trees)
    ends = [np.arange(len(keys)) * stride + first_bin[pair_column + side] for side in (0, 1)]
    segment_pair, edge = np.divmod(np.unique(np.concatenate([pair * stride + cut[inner], *ends])), stride)
    first_segment = np.searchsorted(segment_pair, np.arange(len(keys) + 1))
    first_leaf = np.searchsorted(tree[nodes.column < 0], np.arange(trees + 1))
    sizes = np.diff(first_leaf)[pair_tree]
    if sizes.sum() > tuning.TREE_SEARCH_MOST_SPANS:
        return None
    pairs = np.column_stack([pair_column, roots[pair_tree]])
    return Grid(
        program.cost[columns],
        np.ascontiguousarray(program.matrix[:, columns].toarray()),
        program.row_lower,
        program.row_upper,
        first_bin,
        bin_lower,
        bin_upper,
        first_leaf,
        nodes.value[nodes.column < 0],
        np.searchsorted(pair_column, np.arange(count + 1)),
        pair_tree,
        first_segment,
        edge,
        np.cumsum(sizes) - sizes - first_leaf[pair_tree],
        lay_out(nodes.end, nodes.column, np.where(nodes.sign < 0, -cut, cut), pairs, first_segment, edge),
    )
