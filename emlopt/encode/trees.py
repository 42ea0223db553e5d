"""The split-based MILP formulation of tree ensembles, from Mišić (2020), "Optimization of Tree Ensembles".

Each leaf that the bounds leave reachable has a share `0 <= leaf <= 1`, and those of one tree sum to 1. For each split
of a tree, with its shared binary `z` (see `splits`):

    sum(leaves wholly on its left) <= z        sum(leaves wholly on its right) <= 1 - z

That counts every such leaf of the tree, and not only those below the split's own node, which tightens the relaxation
beyond Mišić's.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from emlopt import tuning
from emlopt.bounds.crown import Interval
from emlopt.encode.splits import SplitBook
from emlopt.encode.thresholds import column_thresholds
from emlopt.graph.forest import LEAF, reachable
from emlopt.graph.nodes import Trees
from emlopt.solvers.arrays import Bools, Floats, Ints, ranks
from emlopt.solvers.jit.kernels import compiled
from emlopt.solvers.program.builder import Builder, Names
from emlopt.solvers.program.linear import Linear


def write_trees(
    builder: Builder,
    book: SplitBook,
    node: Trees,
    features: Linear,
    plain: Bools,
    bounds: Interval,
    tangents: Callable[[Floats], Linear],
    stem: str,
) -> Linear:
    """The outputs, flat over evaluations.

    `plain` features are inputs, and so free of rounding. `tangents` gives all of them near a solution, over the
    user's own columns.
    """
    forest = node.forest
    evaluations, width = bounds.lower.shape
    evaluation, original, end = reachable(
        forest, np.ascontiguousarray(bounds.lower), np.ascontiguousarray(bounds.upper)
    )
    is_leaf = forest.feature[original] == LEAF
    inner = np.flatnonzero(~is_leaf)
    tree = tree_numbers(end)
    lone = np.bincount(tree)[tree] == 1
    leaves = np.flatnonzero(is_leaf & ~lone)
    values = forest.leaf_values(node.size)

    def total(shares: Linear, nodes: Ints) -> Linear:
        entries = values[original[nodes]].tocoo()
        where = evaluation[nodes][entries.row] * node.size + entries.col, entries.row
        return shares.mapped(csr_array((entries.data, where), (evaluations * node.size, len(nodes))))

    constant = total(Linear.fixed(np.ones(lone.sum())), np.flatnonzero(lone))
    if not len(inner):
        return constant
    feature = evaluation[inner] * width + forest.feature[original[inner]]
    used, position = np.unique(feature, return_inverse=True)
    names = Names(f"{stem}_feature", np.column_stack(np.divmod(used, width)))
    flat = Interval(bounds.lower.ravel()[used], bounds.upper.ravel()[used])
    column, offset, factor, whole = _columns(
        builder, book, features[used], plain[used % width], flat, lambda x: tangents(x)[used], names
    )

    # A complex number holds a pair, which `np.unique` sorts far faster than the lines of an array.
    pairs, pair = np.unique(position + 1j * forest.threshold[original[inner]], return_inverse=True)
    pair_feature = pairs.real.astype(np.int64)
    below, above = column_thresholds(offset[pair_feature], factor[pair_feature], whole[pair_feature], pairs.imag.copy())
    distinct, first, split = np.unique(column[pair_feature] + 1j * below, return_index=True, return_inverse=True)
    split_names = Names(f"{stem}_left", np.column_stack([used[pair_feature[first]] // width, np.arange(len(first))]))
    is_left = book.add(builder, column[pair_feature[first]], below[first], above[first], split_names)

    node_split = np.full(len(end), -1)
    flipped = np.zeros(len(end), dtype=bool)
    node_split[inner] = split[pair]
    flipped[inner] = factor[position] < 0
    line_node, line_side, starts, members = _leaves_beside(end, node_split, distinct.real.astype(np.int64), flipped)
    sides = csr_array((np.ones(len(members)), np.searchsorted(leaves, members), starts), (len(line_node), len(leaves)))
    allowed = is_left[node_split[line_node]] * np.where(line_side, -1.0, 1.0) + Linear.fixed(line_side.astype(float))
    start = 1 - np.minimum(sides.T @ (1 - allowed.value(builder.start)), 1.0)
    tree_in_evaluation = tree - tree[np.searchsorted(evaluation, evaluation)]
    leaf_names = Names(
        f"{stem}_leaf", np.column_stack([evaluation[leaves], tree_in_evaluation[leaves], ranks(tree[leaves])])
    )
    shares = Linear.of(builder.add_columns(np.zeros(len(leaves)), np.ones(len(leaves)), leaf_names, start=start))
    _, roots, owner = np.unique(tree[leaves], return_index=True, return_inverse=True)
    builder.add_rows(
        shares.summed(owner, len(roots)), 1.0, 1.0, Names(f"{stem}_one_leaf", leaf_names.indices[roots, :2])
    )
    side_names = Names(
        f"{stem}_side", np.column_stack([evaluation[line_node], tree_in_evaluation[line_node], ranks(tree[line_node])])
    )
    builder.at_most(shares.mapped(sides), allowed, side_names)
    return constant + total(shares, leaves)


def _columns(
    builder: Builder,
    book: SplitBook,
    features: Linear,
    plain: Bools,
    bounds: Interval,
    tangents: Callable[[Floats], Linear],
    names: Names,
) -> tuple[Ints, Floats, Floats, Bools]:
    """Each feature as `offset + factor * column`, with a new column where need be, and whether that is whole."""
    matrix = csr_array(features.matrix.copy())
    matrix.eliminate_zeros()
    padded = np.append(matrix.indices, 0)[matrix.indptr[:-1]].astype(np.int64)
    single = (np.diff(matrix.indptr) == 1) & plain
    fractional = matrix.copy()
    fractional.data = ((matrix.data % 1 != 0) | ~builder.integer[matrix.indices]).astype(float)
    whole = np.where(single, builder.integer[padded], (fractional.sum(axis=1) == 0) & (features.constant % 1 == 0))
    factor = np.where(single, np.append(matrix.data, 0.0)[matrix.indptr[:-1]], 1.0)
    if not single.all():
        computed = features[~single]
        low = bounds.lower[~single]
        high = bounds.upper[~single]
        padded[~single] = new = builder.add_columns(low, high, names[~single], start=computed.value(builder.start))
        builder.equate(Linear.of(new), computed, names.called("value")[~single])
        book.add_features(new, lambda x: tangents(x)[~single])
    return padded, np.where(single, features.constant, 0.0), factor, whole


@compiled
def tree_numbers(end: Ints) -> Ints:
    """For each node in preorder, the number of its tree."""
    numbers = np.empty(len(end), np.int64)
    root = 0
    count = 0
    while root < len(end):
        for node in range(root, end[root]):
            numbers[node] = count
        root = end[root]
        count += 1
    return numbers


@compiled
def _leaves_beside(end: Ints, split: Ints, column: Ints, flipped: Bools) -> tuple[Ints, Ints, Ints, Ints]:
    """Lines of leaves: each has a node, a side of its split (1 for right), and a run of `members` from its start.

    Splits are numbered by column and then threshold. A `flipped` node's left child is on the column's right.
    """
    # An empty slice of a list of integers tells Numba the type of the list.
    nodes = [0][:0]
    sides = [0][:0]
    starts = [0]
    members = [0][:0]
    taken = np.full(len(end), -1)
    done_in = np.full(len(column), -1)
    root = 0
    while root < len(end):
        tight = end[root] - root <= tuning.TREE_MOST_NODES_FOR_TIGHT_ROWS
        for node in range(root, end[root]):
            this_split = split[node]
            if this_split < 0 or (tight and done_in[this_split] == root):
                continue
            done_in[this_split] = root
            for side in range(2):
                for other in range(root if tight else node, end[root] if tight else node + 1):
                    other_split = split[other]
                    is_beyond = other_split >= this_split if side else other_split <= this_split
                    if other_split >= 0 and column[other_split] == column[this_split] and is_beyond:
                        child = end[other + 1] if side != flipped[other] else other + 1
                        for leaf in range(child, end[child]):
                            if split[leaf] < 0 and taken[leaf] != len(nodes):
                                taken[leaf] = len(nodes)
                                members.append(leaf)
                nodes.append(node)
                sides.append(side)
                starts.append(len(members))
        root = end[root]
    return np.array(nodes), np.array(sides), np.array(starts), np.array(members)
