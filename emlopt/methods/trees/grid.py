"""Trees over a grid: each column is cut into bins by all thresholds, and each leaf is a box of bins."""

from typing import NamedTuple

import numpy as np

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.jit.kernels import compiled

# The last axis of a range of bins or of segments, which ends before its stop.
START, STOP = range(2)


class Grid(NamedTuple):
    """Minimise `cost @ x` plus one leaf of each tree, with `row_lower <= rows @ x <= row_upper`.

    A pair is a tree and a column that it splits. Its segments are the runs of bins between that tree's own thresholds.
    Each array called `first_...` has one more entry than its owners, and gives their ranges.
    """

    cost: Floats
    rows: Floats
    row_lower: Floats
    row_upper: Floats
    # By column. A bin is a closed interval.
    first_bin: Ints
    bin_lower: Floats
    bin_upper: Floats
    # By tree.
    first_leaf: Ints
    leaf_value: Floats
    # By column.
    first_pair: Ints
    pair_tree: Ints
    # By pair. Segment s has the bins from `edge[s]` to before `edge[s + 1]`; a pair's last segment only ends the rest.
    first_segment: Ints
    edge: Ints
    # `span[span_shift[pair] + leaf]` is the range of segments that a leaf covers.
    span_shift: Ints
    span: Ints


@compiled
def lay_out(end: Ints, column: Ints, cut: Ints, pairs: Ints, first_segment: Ints, edge: Ints) -> Ints:
    """The spans of all leaves, pair after pair.

    The trees are in preorder. A node parts its `column` before bin `|cut|`, with the lower bins on its left unless
    `cut` is negative. `pairs` (count, 2) holds a column and a root.
    """
    pair_column = pairs[:, 0]
    roots = pairs[:, 1]
    total = 0
    for pair in range(len(pairs)):
        total += (end[roots[pair]] - roots[pair] + 1) // 2
    span = np.empty((total, 2), np.int64)
    ranges = np.empty((len(end), 2), np.int64)
    count = 0
    for pair in range(len(pairs)):
        root = roots[pair]
        ranges[root, START] = first_segment[pair]
        ranges[root, STOP] = first_segment[pair + 1] - 1
        for node in range(root, end[root]):
            low = ranges[node, START]
            high = ranges[node, STOP]
            if column[node] < 0:
                span[count, START] = low
                span[count, STOP] = high
                count += 1
                continue
            left, right = (node + 1, end[node + 1]) if cut[node] > 0 else (end[node + 1], node + 1)
            ranges[left, START] = low
            ranges[left, STOP] = high
            ranges[right, START] = low
            ranges[right, STOP] = high
            if column[node] == pair_column[pair]:
                segment = first_segment[pair]
                while edge[segment] < abs(cut[node]):
                    segment += 1
                ranges[left, STOP] = min(high, segment)
                ranges[right, START] = max(low, segment)
    return span
