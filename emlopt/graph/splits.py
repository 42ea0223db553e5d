"""Trees and comparisons over symbolic tensors, with each threshold exact in the model's own precision."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.builder import GraphBuilder
from emlopt.graph.forest import LEAF, plant
from emlopt.graph.limits import MOST_NEURONS, MOST_TREE_NODES, RefusalError, require_at_most
from emlopt.graph.nodes import Graph, Trees
from emlopt.graph.tensor import Symbolic, Tensor, joined, scale, subtract, symbolic
from emlopt.graph.trail import NO_SOURCE, Trail, last_at_most
from emlopt.solvers.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Splits:
    """The nodes of some trees, in any order. A node goes `left` if `feature <= threshold`; a leaf's feature is LEAF."""

    roots: Ints
    feature: Ints
    threshold: Floats
    left: Ints
    right: Ints
    missing_left: Bools
    # (nodes, outputs)
    values: csr_array


def tree_sums(builder: GraphBuilder, features: Tensor, splits: Splits) -> Symbolic:
    """The flat outputs of the trees, for one row of `features`."""
    features = symbolic(features)
    inner = np.flatnonzero(splits.feature != LEAF)
    require_at_most(len(splits.feature), MOST_TREE_NODES, "tree nodes")
    if ((splits.feature < LEAF) | (splits.feature >= features.size)).any():
        raise ValueError("a tree splits on a feature that does not exist")
    if np.isnan(splits.threshold[inner]).any() or not np.isfinite(splits.values.data).all():
        raise RefusalError("has a NaN threshold, or a NaN or infinite leaf. Train the model again.")
    left = splits.left.copy()
    right = splits.right.copy()
    missing = np.isnan(features.bias)
    decided = inner[missing[splits.feature[inner]]]
    left[decided] = right[decided] = np.where(splits.missing_left, left, right)[decided]
    right = np.where(splits.threshold == np.inf, left, right)

    trail = features.trail or Trail.unknown(features.size)
    signs, steps = trail.ascending()
    threshold = splits.threshold.copy()
    moved = inner[steps[splits.feature[inner], :, 0].any(axis=1)]
    pairs, pair = np.unique(splits.feature[moved] + 1j * threshold[moved].clip(-1e308, 1e308), return_inverse=True)
    threshold[moved] = last_at_most(steps, pairs.real.astype(np.int64), pairs.imag.copy())[pair]
    forest = plant(splits.roots, splits.feature, threshold, left, right, splits.values)

    used, renumbered = np.unique(np.append(forest.feature, LEAF), return_inverse=True)
    forest = forest._replace(feature=renumbered[:-1] - 1)
    used = used[1:]
    outputs = splits.values.shape[1]
    if not len(used):
        return symbolic(np.bincount(forest.target, forest.weight, outputs))
    both = joined([features, Symbolic.of_node(0, (builder.input_size,))])
    starts = both.taken(np.where(trail.source[used] == NO_SOURCE, used, features.size + trail.source[used]))
    return builder.apply(lambda parents: Trees(parents, outputs, forest), (outputs,), scale(starts, signs[used]))


def at_most(builder: GraphBuilder, tensor: Symbolic, thresholds: Floats) -> Symbolic:
    """1 where an entry is at most its threshold, and else 0. A missing entry gives 0."""
    count = tensor.size
    require_at_most(count, MOST_NEURONS, "neurons")
    stumps = np.arange(count)
    splits = Splits(
        roots=stumps,
        feature=np.append(stumps, np.full(count + 1, LEAF)),
        threshold=np.append(thresholds, np.zeros(count + 1)),
        left=np.append(count + stumps, np.zeros(count + 1, dtype=np.int64)),
        right=np.full(2 * count + 1, 2 * count),
        missing_left=np.zeros(2 * count + 1, dtype=bool),
        values=csr_array((np.ones(count), (count + stumps, stumps)), (2 * count + 1, count)),
    )
    return replace(tree_sums(builder, tensor, splits), shape=tensor.shape)


def equal_to(builder: GraphBuilder, tensor: Symbolic, values: Floats) -> Symbolic:
    """1 where an entry equals its value, and else 0."""
    return between(builder, tensor, np.nextafter(values, -np.inf), values)


def cut_to(wholes: Floats) -> tuple[Floats, Floats]:
    """The arguments of `between` for the floats that give these whole numbers when cut towards zero."""
    above = np.where(wholes > 0, np.nextafter(wholes, -np.inf), wholes - 1)
    return above, np.where(wholes < 0, wholes, np.nextafter(wholes + 1, -np.inf))


def between(builder: GraphBuilder, tensor: Symbolic, above: Floats, last: Floats) -> Symbolic:
    """1 where `above < entry <= last`, and else 0."""
    twice = tensor.taken(np.stack([tensor.positions] * 2))
    below = at_most(builder, twice, np.append(last, above))
    return symbolic(subtract(*(below.taken(np.asarray(half)) for half in below.positions)))


def plain_features(graph: Graph, node: Trees) -> tuple[Ints, Floats]:
    """An input and a sign for each feature that is just their product. The sign of any other feature is 0."""
    features = graph.affine(node.parents[0])
    source = np.zeros(features.size, dtype=np.int64)
    sign = np.zeros(features.size)
    terms = np.zeros(features.size)
    for parent, weight in zip(features.parents, features.weights, strict=True):
        entries = csr_array(weight).tocoo()
        terms += np.bincount(entries.row, entries.data != 0, features.size)
        if parent == 0:
            source[entries.row] = entries.col
            sign[entries.row] = entries.data
    return source, np.where((terms == 1) & (np.abs(sign) == 1) & (features.bias == 0), sign, 0.0)


def input_thresholds(graph: Graph) -> list[Floats]:
    """For each input, the sorted thresholds of the splits that are on it alone."""
    found: list[list[Floats]] = [[np.empty(0)] for _ in range(graph.input_size)]
    for node in graph.nodes:
        if isinstance(node, Trees):
            source, sign = plain_features(graph, node)
            for feature in np.flatnonzero(sign).tolist():
                found[source[feature]].append(sign[feature] * node.forest.threshold[node.forest.feature == feature])
    return [np.unique(np.concatenate(parts)) for parts in found]
