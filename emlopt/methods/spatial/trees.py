"""Branching on the thresholds of a circuit's trees.

Within a region, a tree is bounded by its least and greatest reachable leaf. The rule picks the threshold that should
narrow the sum of those ranges most.
"""

import math

import numpy as np

from emlopt import tuning
from emlopt.graph.forest import LEAF
from emlopt.methods.spatial.circuit import BLOCK_ROOT, BLOCK_STOP, FEATURE_COUNT, FIRST_FEATURE, Circuit
from emlopt.solvers.arrays import Floats
from emlopt.solvers.jit.kernels import inner

# The columns of the lists of nodes: a node, and the number of open splits above it.
NODE, LEVEL = range(2)


@inner
def choose_tree_split(circuit: Circuit, block: int, lower: Floats, upper: Floats, effect: Floats) -> tuple[int, float]:
    """A unit and a threshold, or -1. `effect` is how much each of the block's outputs matters.

    Each split that the region leaves open votes with the range of the leaves below it, halved for each open one above.
    """
    feature, threshold, end, first, target, weight = circuit.forest
    root = circuit.blocks[block, BLOCK_ROOT]
    stop = circuit.blocks[block, BLOCK_STOP]
    start = circuit.blocks[block, FIRST_FEATURE]
    width = circuit.blocks[block, FEATURE_COUNT]
    units = circuit.features[start : start + width]
    votes = np.zeros((width, tuning.TREE_SPLIT_BUCKETS))
    loudest = np.zeros((width, tuning.TREE_SPLIT_BUCKETS))
    chosen = np.zeros((width, tuning.TREE_SPLIT_BUCKETS))
    stack = np.empty((stop - root, 2), np.int64)
    opened = np.empty((stop - root, 2), np.int64)
    while root < stop:
        stack[0, NODE] = root
        stack[0, LEVEL] = 0
        depth = 1
        count = 0
        least = math.inf
        most = -math.inf
        while depth:
            depth -= 1
            node = stack[depth, NODE]
            level = stack[depth, LEVEL]
            while feature[node] != LEAF:
                if lower[units[feature[node]]] > threshold[node]:
                    node = end[node + 1]
                    continue
                if upper[units[feature[node]]] > threshold[node]:
                    opened[count, NODE] = node
                    opened[count, LEVEL] = level
                    level = level + 1
                    count = count + 1
                    stack[depth, NODE] = end[node + 1]
                    stack[depth, LEVEL] = level
                    depth += 1
                node += 1
            value = 0.0
            for k in range(first[node], first[node + 1]):
                value += effect[target[k]] * weight[k]
            least = min(least, value)
            most = max(most, value)
        for k in range(count):
            node = opened[k, NODE]
            vote = (most - least + 1e-100) * 0.5 ** opened[k, LEVEL]
            position = feature[node]
            low = lower[units[position]]
            high = upper[units[position]]
            bucket = min(
                int((threshold[node] - low) / (high - low) * tuning.TREE_SPLIT_BUCKETS), tuning.TREE_SPLIT_BUCKETS - 1
            )
            votes[position, bucket] += vote
            if vote > loudest[position, bucket]:
                loudest[position, bucket] = vote
                chosen[position, bucket] = threshold[node]
        root = end[root]
    at = -1
    cut = 0.0
    best = 0.0
    for position in range(width):
        total = votes[position].sum()
        passed = 0.0
        for bucket in range(tuning.TREE_SPLIT_BUCKETS):
            score = min(passed + votes[position, bucket], total - passed)
            passed += votes[position, bucket]
            if votes[position, bucket] > 0 and score > best:
                at = units[position]
                cut = chosen[position, bucket]
                best = score
    return at, cut
