"""Sums of decision trees, in one normal form: a split sends `feature <= threshold` left, in float64."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.jit.kernels import compiled

LEAF = -1


class Forest(NamedTuple):
    """Nodes are in preorder: a left child follows its parent, and a subtree is `range(node, end[node])`.

    The right child is `end[node + 1]`, and the next tree's root is `end[root]`. A leaf adds `weight[k]` to the
    output `target[k]` for each k in `range(first[leaf], first[leaf + 1])`.
    """

    feature: Ints
    threshold: Floats
    end: Ints
    first: Ints
    target: Ints
    weight: Floats

    def roots(self) -> list[int]:
        roots = [0]
        while self.end[roots[-1]] < len(self.end):
            roots.append(int(self.end[roots[-1]]))
        return roots

    def leaf_values(self, outputs: int) -> csr_array:
        return csr_array((self.weight, self.target, self.first), (len(self.feature), outputs))


def plant(roots: Ints, feature: Ints, threshold: Floats, left: Ints, right: Ints, values: csr_array) -> Forest:
    """From nodes in any order. A split whose two children are the same node is passed over."""
    splits = feature != LEAF
    pointers = np.concatenate([roots, left[splits], right[splits]])
    if ((pointers < 0) | (pointers >= len(feature))).any():
        raise ValueError("a tree points outside itself")
    order, end = _preorder(roots, feature, left, right)
    if not len(order):
        raise ValueError("a tree has a cycle, shares a split or has no nodes")
    values = values[order]
    first, target = values.indptr.astype(np.int64), values.indices.astype(np.int64)
    return Forest(feature[order], threshold[order], end, first, target, values.data.astype(np.float64))


@compiled
def _preorder(roots: Ints, feature: Ints, left: Ints, right: Ints) -> tuple[Ints, Ints]:
    room = 2 * len(feature) + len(roots)
    order, end, stack = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.int64)
    seen, count = np.zeros(len(feature), np.bool_), 0
    for root in roots:
        stack[0], depth = root, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if feature[node] != LEAF:
                if seen[node]:
                    return order[:0], end[:0]
                seen[node] = True
                stack[depth], stack[depth + 1] = right[node], left[node]
                depth += 1 if left[node] == right[node] else 2
                if left[node] == right[node]:
                    continue
            order[count] = node
            count += 1
    for position in range(count - 1, -1, -1):
        end[position] = position + 1 if feature[order[position]] == LEAF else end[end[position + 1]]
    return order[:count], end[:count].copy()


@compiled
def add_extremes(
    forest: Forest, root: int, stop: int, lower: Floats, upper: Floats, least: Floats, most: Floats
) -> None:
    """For each box of features, add the lowest and the highest reachable leaf of each tree between two nodes."""
    feature, threshold, end, first, target, weight = forest
    outputs = least.shape[1]
    low, high, seen = np.empty(outputs), np.empty(outputs), np.zeros(outputs, np.int64)
    stack, touched = np.empty(stop - root, np.int64), np.empty(outputs, np.int64)
    while root < stop:
        for box in range(len(lower)):
            stack[0], depth, leaves, count = root, 1, 0, 0
            while depth:
                depth -= 1
                node = stack[depth]
                while feature[node] != LEAF:
                    if lower[box, feature[node]] > threshold[node]:
                        node = end[node + 1]
                        continue
                    if upper[box, feature[node]] > threshold[node]:
                        stack[depth] = end[node + 1]
                        depth += 1
                    node += 1
                leaves += 1
                for k in range(first[node], first[node + 1]):
                    output = target[k]
                    if not seen[output]:
                        low[output], high[output], touched[count] = weight[k], weight[k], output
                        count += 1
                    low[output], high[output] = min(low[output], weight[k]), max(high[output], weight[k])
                    seen[output] += 1
            for i in range(count):
                output = touched[i]
                # A leaf that does not name the output adds zero to it.
                everywhere = seen[output] == leaves
                least[box, output] += low[output] if everywhere else min(low[output], 0.0)
                most[box, output] += high[output] if everywhere else max(high[output], 0.0)
                seen[output] = 0
        root = end[root]


def extremes(forest: Forest, outputs: int, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    least, most = np.zeros((len(lower), outputs)), np.zeros((len(lower), outputs))
    add_extremes(forest, 0, len(forest.end), np.ascontiguousarray(lower), np.ascontiguousarray(upper), least, most)
    return least, most


@compiled
def reachable(forest: Forest, lower: Floats, upper: Floats) -> tuple[Ints, Ints, Ints]:
    """The trees as each box leaves them, without the splits that it decides and the leaves that it cannot reach.

    Returns, for each remaining node in preorder, its box, its number in `forest`, and the end of its subtree.
    """
    feature, threshold, end = forest.feature, forest.threshold, forest.end
    stack, found, count = np.empty(len(feature), np.int64), np.empty((len(feature), 2), np.int64), 0
    for box in range(len(lower)):
        if count + len(feature) > len(found):
            found = np.concatenate((found, np.empty_like(found)))
        root = 0
        while root < len(feature):
            stack[0], depth = root, 1
            while depth:
                depth -= 1
                node = stack[depth]
                while feature[node] != LEAF:
                    if lower[box, feature[node]] > threshold[node]:
                        node = end[node + 1]
                        continue
                    if upper[box, feature[node]] > threshold[node]:
                        found[count, 0], found[count, 1], stack[depth] = box, node, end[node + 1]
                        count, depth = count + 1, depth + 1
                    node += 1
                found[count, 0], found[count, 1] = box, node
                count += 1
            root = end[root]
    ends = np.empty(count, np.int64)
    for position in range(count - 1, -1, -1):
        ends[position] = position + 1 if feature[found[position, 1]] == LEAF else ends[ends[position + 1]]
    return found[:count, 0].copy(), found[:count, 1].copy(), ends


def grown_together(forests: Sequence[Forest]) -> Forest:
    """The trees of one after those of the other."""
    nodes, entries = (np.cumsum([0, *(len(getattr(f, name)) for f in forests)]) for name in ("end", "target"))
    none = np.empty(0, dtype=np.int64)
    return Forest(
        np.concatenate([none, *(f.feature for f in forests)]),
        np.concatenate([np.empty(0), *(f.threshold for f in forests)]),
        np.concatenate([none, *(f.end + shift for f, shift in zip(forests, nodes, strict=False))]),
        np.concatenate([*(f.first[:-1] + shift for f, shift in zip(forests, entries, strict=False)), entries[-1:]]),
        np.concatenate([none, *(f.target for f in forests)]),
        np.concatenate([np.empty(0), *(f.weight for f in forests)]),
    )
