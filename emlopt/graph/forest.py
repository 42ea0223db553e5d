"""Tree ensembles in one normal form, and the depth-first walk that finds the leaves that a box can reach.

A split sends `feature <= threshold` left, in float64. A box of features decides a split if it lies wholly on one
side, and otherwise leaves it open. `walk_tree` follows the one side of each decided split and both sides of each open
one. Prediction, interval bounds and pruning all use that walk, since a point is a box that decides every split.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.jit.kernels import compiled, inner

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
    first = values.indptr.astype(np.int64)
    target = values.indices.astype(np.int64)
    return Forest(feature[order], threshold[order], end, first, target, values.data.astype(np.float64))


@compiled
def _preorder(roots: Ints, feature: Ints, left: Ints, right: Ints) -> tuple[Ints, Ints]:
    room = 2 * len(feature) + len(roots)
    order = np.empty(room, np.int64)
    stack = np.empty(room, np.int64)
    seen = np.zeros(len(feature), np.bool_)
    count = 0
    for root in roots:
        stack[0] = root
        depth = 1
        while depth:
            depth -= 1
            node = stack[depth]
            if feature[node] != LEAF:
                if seen[node]:
                    return order[:0], order[:0]
                seen[node] = True
                stack[depth] = right[node]
                stack[depth + 1] = left[node]
                depth += 1 if left[node] == right[node] else 2
                if left[node] == right[node]:
                    continue
            order[count] = node
            count += 1
    return order[:count], _subtree_ends(feature, order[:count])


@inner
def _subtree_ends(feature: Ints, preorder: Ints) -> Ints:
    """For each position in a list of whole trees, the position just past its subtree."""
    end = np.empty(len(preorder), np.int64)
    for position in range(len(preorder) - 1, -1, -1):
        end[position] = position + 1 if feature[preorder[position]] == LEAF else end[end[position + 1]]
    return end


@inner
def walk_tree(
    forest: Forest, root: int, lower: Floats, upper: Floats, box: int, stack: Ints, reached: Ints, with_splits: bool
) -> int:
    """List in `reached`, in preorder, the leaves of one tree that a box can reach, and return their number.

    `with_splits` lists the open splits too. The box is line `box` of `lower` and `upper`. `stack` and `reached` each
    need room for all nodes of the tree.
    """
    feature = forest.feature
    threshold = forest.threshold
    end = forest.end
    node = root
    depth = 0
    count = 0
    while depth >= 0:
        while feature[node] != LEAF:
            if lower[box, feature[node]] > threshold[node]:
                node = end[node + 1]
                continue
            if upper[box, feature[node]] > threshold[node]:
                if with_splits:
                    reached[count] = node
                    count += 1
                stack[depth] = end[node + 1]
                depth += 1
            node += 1
        reached[count] = node
        count += 1
        depth -= 1
        node = stack[max(depth, 0)]
    return count


@compiled
def add_extremes(
    forest: Forest, root: int, stop: int, lower: Floats, upper: Floats, least: Floats, most: Floats
) -> None:
    """For each box of features, add the lowest and the highest reachable leaf of each tree between two nodes."""
    first = forest.first
    target = forest.target
    weight = forest.weight
    outputs = least.shape[1]
    low = np.empty(outputs)
    high = np.empty(outputs)
    leaves_naming = np.zeros(outputs, np.int64)
    touched = np.empty(outputs, np.int64)
    stack = np.empty(stop - root, np.int64)
    reached = np.empty(stop - root, np.int64)
    while root < stop:
        for box in range(len(lower)):
            leaves = walk_tree(forest, root, lower, upper, box, stack, reached, False)
            touched_count = 0
            for position in range(leaves):
                node = reached[position]
                for k in range(first[node], first[node + 1]):
                    output = target[k]
                    if not leaves_naming[output]:
                        low[output] = weight[k]
                        high[output] = weight[k]
                        touched[touched_count] = output
                        touched_count += 1
                    low[output] = min(low[output], weight[k])
                    high[output] = max(high[output], weight[k])
                    leaves_naming[output] += 1
            for position in range(touched_count):
                output = touched[position]
                # A leaf that does not name the output adds zero to it.
                everywhere = leaves_naming[output] == leaves
                least[box, output] += low[output] if everywhere else min(low[output], 0.0)
                most[box, output] += high[output] if everywhere else max(high[output], 0.0)
                leaves_naming[output] = 0
        root = forest.end[root]


def extremes(forest: Forest, outputs: int, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    least = np.zeros((len(lower), outputs))
    most = np.zeros((len(lower), outputs))
    add_extremes(forest, 0, len(forest.end), np.ascontiguousarray(lower), np.ascontiguousarray(upper), least, most)
    return least, most


@compiled
def reachable(forest: Forest, lower: Floats, upper: Floats) -> tuple[Ints, Ints, Ints]:
    """The trees as each box leaves them, without the splits that it decides and the leaves that it cannot reach.

    Returns, for each remaining node in preorder, its box, its number in `forest`, and the end of its subtree.
    """
    size = len(forest.feature)
    stack = np.empty(size, np.int64)
    reached = np.empty(size, np.int64)
    boxes = np.empty(size, np.int64)
    nodes = np.empty(size, np.int64)
    count = 0
    for box in range(len(lower)):
        if count + size > len(nodes):
            boxes = np.concatenate((boxes, np.empty_like(boxes)))
            nodes = np.concatenate((nodes, np.empty_like(nodes)))
        root = 0
        while root < size:
            for position in range(walk_tree(forest, root, lower, upper, box, stack, reached, True)):
                boxes[count] = box
                nodes[count] = reached[position]
                count += 1
            root = forest.end[root]
    return boxes[:count].copy(), nodes[:count].copy(), _subtree_ends(forest.feature, nodes[:count])


def grown_together(forests: Sequence[Forest]) -> Forest:
    """The trees of one after those of the other."""
    nodes = np.cumsum([0, *(len(forest.end) for forest in forests)])
    entries = np.cumsum([0, *(len(forest.target) for forest in forests)])
    none = np.empty(0, dtype=np.int64)
    return Forest(
        np.concatenate([none, *(f.feature for f in forests)]),
        np.concatenate([np.empty(0), *(f.threshold for f in forests)]),
        np.concatenate([none, *(f.end + shift for f, shift in zip(forests, nodes, strict=False))]),
        np.concatenate([*(f.first[:-1] + shift for f, shift in zip(forests, entries, strict=False)), entries[-1:]]),
        np.concatenate([none, *(f.target for f in forests)]),
        np.concatenate([np.empty(0), *(f.weight for f in forests)]),
    )
